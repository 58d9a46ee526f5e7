% Each region has an income limit. Pensioners, and tenants with a high rent, have a wider one.
low_income(H) :- income(H, I), region(H, R), limit(R, L), I <= L.
low_income(H) :- income(H, I), I <= 28000, age(H, A), A >= 67.
low_income(H) :- income(H, I), I <= 28000, rent(H, R), R >= 1000.

eligible(H) :- low_income(H), savings(H, S), S < 16000.

% Only those for whom a blank decides it need to be asked.
ask(H) :- &m{ eligible(H) }, not &k{ eligible(H) }.

#show eligible/1.
#show ask/1.
