% A robot stands in one of four cells of a corridor, and has no sensor to say which. It must end
% up docked in cell 2. Docking anywhere else breaks it. A move into a wall leaves it where it is.
#const steps = 5.

cell(1..4).
step(1..steps).
action(left; right; dock).

1 { at(C, 0) : cell(C) } 1.

% A plan is the same in every belief set: an action is taken in all of them, or in none.
do(A, T) :- action(A), step(T), &m{ do(A, T) }.
:- step(T), not 1 { do(A, T) : action(A) } 1.

moved(C - 1, T) :- at(C, T - 1), do(left, T), cell(C - 1).
moved(C + 1, T) :- at(C, T - 1), do(right, T), cell(C + 1).
at(C, T) :- moved(C, T).
at(C, T) :- at(C, T - 1), step(T), not moved(_, T).

broken :- do(dock, T), not at(2, T).
goal :- do(dock, steps), not broken.
:- not &k{ goal }.

#show do/2.
