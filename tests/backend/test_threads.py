import sys
from concurrent.futures import ThreadPoolExecutor

import ifcvt
from backend.mir.writer import function_text
from backend.pipeline import Pipeline
from backend.verify.verifier import introduced_faults
from tests.support import generated


def converted(text):
    before = ifcvt.loads(text).functions[0]
    passes = ("remove-dead-blocks", "unify-exits", "if-converter", "thumb2-it")
    after = Pipeline(passes).run(before).function
    return function_text(after), introduced_faults(before, after)


def test_threads_get_the_results_that_one_does():
    texts = [function_text(each) for ssa in (False, True) for each in generated(60, 77, ssa=ssa)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(converted, texts))
    finally:
        sys.setswitchinterval(interval)
    assert together == list(map(converted, texts))
