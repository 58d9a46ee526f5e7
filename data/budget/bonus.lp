% A good rating earns the grade's bonus. Anyone else who has served ten years gets 300.
rated_well(P) :- rating(P, R), R >= 4.

cost(P, D, A) :- department(P, D), rated_well(P), grade(P, G), bonus(G, A).
cost(P, D, 300) :- department(P, D), not rated_well(P), years(P, Y), Y >= 10.

#show cost/3.
