# A plan that works wherever the robot starts. Each possible plan is a candidate; the kernels
# reject all but those that reach the goal in every belief set.
name: conformant-plan
params:
  steps: 5

stages:
  plan:
    uses: solve
    program: [corridor.lp]
    constants:
      steps: ${steps}
    world_views: all

  moves:
    uses: sql
    query: |
      select world_view as plan, arg2 as step, arg1 as move
      from plan.do
      order by plan, step

  save:
    uses: export
    input: moves
    path: out/plans.csv

audits:
  a-plan-exists: select 'no plan is this short' as problem where not exists (from moves)
