reach(From, To) :- link(From, To).
reach(From, To) :- reach(From, Via), link(Via, To).

supplied(start).
supplied(Place) :- reach(start, Place).

#show reach/2.
#show supplied/1.
