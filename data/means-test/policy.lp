% A household's income is the sum of its members'. P keeps two equal incomes apart.
income_of(H, T) :- household(H), T = #sum{ I, P : home(P, H), income(P, I) }.
size(H, N) :- household(H), N = #count{ P : home(P, H) }.

% The limit is 14,000 for one, and 40% of that more for each other member. Half of the rent is
% left out of the income.
eligible(H) :- income_of(H, T), rent(H, R), size(H, N), T - 0.5 * R <= 14000 * (1 + 0.4 * (N - 1)).

% Ask a household only if its blanks decide the matter.
ask(H) :- &m{ eligible(H) }, not &k{ eligible(H) }.

#show eligible/1.
#show ask/1.
