"""An invented policy over real loan applications, and each row's status as z3 alone finds it."""

import z3

from .outside import SHARED

CREDIT = SHARED / "datasets" / "credit.csv.gz"
OPEN_AMOUNTS = ("income", "assets", "debt")
CREDIT_POLICY = """
ok(P) :- income(P,I), expenses(P,E), I > E, amount(P,A), time(P,T), debt(P,D),
         (1.0 * A / T + D / 100.0) / (I - E) <= 0.4.
ok(P) :- assets(P,S), debt(P,D), amount(P,A), S - D >= 5 * A, settled(P).
settled(P) :- job(P,"fixed").
settled(P) :- home(P,"owner").
#show ok/1.
"""


def status_by_z3(row):
    """Asks twice: whether the policy can hold, and whether it can fail. An empty cell is blank."""
    solver = z3.Solver()

    def number(name):
        if row[name] != "":
            return z3.RealVal(row[name])
        solver.add(z3.Int(name) >= 0)
        return z3.ToReal(z3.Int(name))

    def equals(name, text):
        return z3.Bool(name) if row[name] == "" else z3.BoolVal(row[name] == text)

    income, assets, debt, expenses, amount, months = map(
        number, (*OPEN_AMOUNTS, "expenses", "amount", "time")
    )
    spare = income - expenses
    affords = z3.And(spare > 0, amount / months + debt / 100 <= z3.Q(2, 5) * spare)
    is_settled = z3.Or(equals("job", "fixed"), equals("home", "owner"))
    holds = z3.Or(affords, z3.And(assets - debt >= 5 * amount, is_settled))
    can_hold, can_fail = (solver.check(claim) == z3.sat for claim in (holds, z3.Not(holds)))
    return "no" if not can_hold else "possible" if can_fail else "known"
