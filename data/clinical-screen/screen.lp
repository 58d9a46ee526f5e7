% Body-mass index, from kilograms and metres.
bmi(P, W / H**2) :- weight(P, W), height(P, H).

% Kidney function, by the CKD-EPI equation of 2021, from creatinine in mg/dL.
by_sex("F", 0.7, -0.241, 1.012).
by_sex("M", 0.9, -0.302, 1.0).
egfr(P, 142 * @min(C / K, 1)**E * @max(C / K, 1)**(-1.2) * 0.9938**A * F) :-
    creatinine(P, C), age(P, A), sex(P, S), by_sex(S, K, E, F).

points(P, kidneys, 3) :- egfr(P, G), G < 60.
points(P, weight, 2) :- bmi(P, B), B >= 30.
points(P, pressure, 2) :- systolic(P, S), S >= 140.
points(P, age, 1) :- age(P, A), A >= 65.

at_risk(P) :- patient(P), #sum{ N, Why : points(P, Why, N) } >= 4.

% Those at risk should have been seen within 90 days.
seen_lately(P) :- last_seen(P, D), today - D <= 90.
recall(P) :- at_risk(P), not seen_lately(P).

#show at_risk/1.
#show recall/1.
