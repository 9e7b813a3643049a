"""The verdict on a pipeline, from those on its steps."""

from itertools import pairwise

import pytest

from backend.mir.target import Target
from ifcvt.driver.options import Options
from ifcvt.driver.proving import result_of
from ifcvt.inputs.model import Maker, Origin, PassSpan, Subject
from ifcvt.inputs.sources import Source
from tests.support import mir

FIRST = """
bb.0:
  liveins: $r0
  $r0 = ADDri $r0, 1, 14, $noreg, $noreg
bb.1:
  liveins: $r0
  BX_RET 14, $noreg, implicit $r0
"""
STALE = FIRST.replace("liveins: $r0\n  BX", "liveins: $r0, $r2\n  BX")


@pytest.mark.parametrize(
    ("last", "verdict", "notes"),
    [
        ("ADDri killed $r0, 1,", "proved", 1),
        ("NO_SUCH_OPCODE $r0, 1,", "unknown", 1),
        ("ADDri $r0, 2,", "miscompiled", 0),
    ],
)
def test_stale_liveness_on_the_way_is_no_verdict_on_the_final_mir(last, verdict, notes):
    bodies = FIRST, STALE, STALE.replace("ADDri $r0, 1,", last)
    texts = [mir(each, "tracksRegLiveness: true\n") for each in bodies]
    forms = [Source.of_text(each, "f.mir", Target()).functions["f"] for each in texts]
    steps = tuple(PassSpan(*each, ("machine-cp",)) for each in pairwise(forms))
    subject = Subject("f.mir", "f", steps, Origin(Maker.LLC, ""), (), PassSpan(forms[0], forms[-1]))
    result = result_of(subject, Options())
    assert result.steps[0].judgement.kind == "bad-liveness"
    assert (result.judgement.verdict, len(result.notes)) == (verdict, notes)
