"""What each costly way to a verdict may spend on one function, at an effort of 1.

Work is counted and never timed, so that a verdict repeats whatever the machine's speed.
"""

# In Z3's resources, of which it uses about four million a second.
FIRST_PROOF = 300_000  # before anything is searched for
PROOF = 1_500_000  # with cuts at joins, and again at loops
MODELS = 1_500_000
INNER_STATE = 2_000_000  # for each, whatever the effort
EXPECTATION = 1_000_000  # for each, whatever the effort

# In the accesses of runs and their calls into Python, of which there are about 200,000 a second.
RANDOM_RUNS = 12_000
SEARCH = 600_000
PROMISE = 70_000
PROMISE_OF_FINAL_CODE = 5_000  # which no later pass relies on, so that to break it is only a note

PROOF_FROM_IR, PROOF_FOR_A_STEP_OF_IR = 900_000, 1_000  # in Z3's resources
MODELS_FROM_IR = 70_000  # in steps on terms, of which there are about 15,000 a second
SEARCH_FROM_IR = 12_000  # in steps of the IR, of which there are about 30,000 a second
