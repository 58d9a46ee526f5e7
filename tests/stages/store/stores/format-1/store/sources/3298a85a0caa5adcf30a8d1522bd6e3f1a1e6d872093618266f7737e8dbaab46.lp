adult(P) :- age(P,A), A >= 18, not typo. ask(P) :- &m{adult(P)}, not &k{adult(P)}. x;y. x :- y. y :- x.
