-- A small claim is paid as it stands. A larger one needs a receipt, and must not be for gifts.
create view approved as
  select id from claim
  where amount <= 50 or (amount <= 500 and receipt = 'yes' and category <> 'gifts');
