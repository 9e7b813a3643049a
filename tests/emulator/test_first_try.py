"""What real passes do, and the first attempt must prove with no solver and little work."""

import ifcvt
from emulator.code.program import programs_of
from emulator.hints.heuristics import Heuristics
from emulator.kernel.hints import Cuts
from emulator.kernel.product import Product
from emulator.kernel.state import LoopHead
from tests.support import function, mir

TYPES = """--- |
  define void @f(ptr %p, ptr %q) {
    ret void
  }
  !0 = !{!"root"}
  !1 = !{!"int", !0, i64 0}
  !2 = !{!"short", !0, i64 0}
  !3 = !{!1, !1, i64 0}
  !4 = !{!2, !2, i64 0}
...
"""


def attempt(before, after, cuts=Cuts.EARLY, allowance=0):
    product = Product(*programs_of(before, after), Heuristics(cuts, allowance))
    next(product.failures(), None)
    return product


def typed(body):
    return ifcvt.loads(TYPES + mir(body)).functions[0]


def hoisted_store(type_of_the_load):
    load = f"$r2 = LDRi12 $r0, 0, AL :: (load (s32) from %ir.p, !tbaa {type_of_the_load})"
    store = "STRi12 $r3, $r1, 0, AL :: (store (s32) into %ir.q, !tbaa !3)"
    before = f"""
        bb.0:
          {load}
          CMPri $r2, 0, AL, implicit-def $cpsr
          Bcc %bb.2, 0, $cpsr
        bb.1:
          $r2 = ADDri $r2, 1, AL, $noreg
        bb.2:
          {store}
          BX_RET AL, implicit $r2
    """
    after = f"""
        bb.0:
          {store}
          {load}
          CMPri $r2, 0, AL, implicit-def $cpsr
          $r2 = ADDri $r2, 1, 1, $cpsr, $noreg, implicit $r2
          BX_RET AL, implicit $r2
    """
    return attempt(typed(before), typed(after))


def test_a_store_is_hoisted_over_a_branch_and_a_load_of_another_type():
    assert hoisted_store("!4").proof
    assert not hoisted_store("!3").proof


def test_merging_tails_has_moved_the_head_of_an_outer_loop():
    test = "CMPri $r1, 0, AL, implicit-def $cpsr"
    inner = """
          $r2 = MOVr $r1, AL, $noreg
        bb.3:
          $r3 = LDRrs $r0, $r2, 16386, AL
          CMPri $r3, 0, AL, implicit-def $cpsr
          Bcc %bb.4, 1, $cpsr
        bb.6:
          $r2 = SUBri $r2, 1, AL, def $cpsr
          Bcc %bb.3, 1, $cpsr
        bb.4:
          $r1 = SUBri $r1, 1, AL, $noreg"""
    leave = """
        bb.5:
          BX_RET AL, implicit $r0"""
    before = f"""
        bb.0:
          {test}
          Bcc %bb.5, 0, $cpsr
        bb.2:{inner}
          {test}
          Bcc %bb.2, 1, $cpsr{leave}
    """
    after = f"""
        bb.0:
          $r3 = MOVi 0, AL, $noreg
        bb.1:
          {test}
          Bcc %bb.5, 0, $cpsr
        bb.2:{inner}
          B %bb.1{leave}
    """
    product = attempt(function(before), function(after))
    assert product.proof
    old, new = (each.graph.depth for each in product.programs)
    places = [name[:2] for name in product._graph.cuts if name[-1] is LoopHead]
    assert places and all(old(one) == new(other) for one, other in places)


def test_a_loop_is_explored_once_though_it_puts_back_a_register_that_it_writes():
    def loop(step):
        return function(f"""
        bb.0:
          $r2 = MOVi 7, AL, $noreg
        bb.1:
          $r2 = ADDrr $r2, $r0, AL, $noreg
          STRi12 $r2, $r1, 0, AL
          $r2 = MOVi 7, AL, $noreg
          $r0 = {step}, AL, $noreg
          CMPri $r0, 0, AL, implicit-def $cpsr
          Bcc %bb.1, 1, $cpsr
        bb.2:
          BX_RET AL, implicit $r0
        """)

    product = attempt(loop("SUBri $r0, 1"), loop("ADDri $r0, -1"))
    assert product.proof
    assert product.explorations == 2  # from the entry, and from the loop's head


def test_the_solver_is_asked_only_at_the_cut_that_needs_it():
    def code(difference):
        return function(f"""
        bb.0:
          $r2 = SUBri $r2, 1, AL, def $cpsr
          Bcc %bb.0, 1, $cpsr
        bb.1:
          $r2 = ORRrr $r0, $r1, AL, $noreg
          $r3 = ANDrr $r0, $r1, AL, $noreg
          $r0 = {difference}, AL, $noreg
          BX_RET AL, implicit $r0
        """)

    before, right, wrong = map(code, ("SUBrr $r2, $r3", "EORrr $r0, $r1", "ADDrr $r2, $r3"))
    assert not attempt(before, right, Cuts.AT_JOINS).proof
    product = attempt(before, right, Cuts.AT_JOINS, 10**6)
    assert product.proof
    assert not product.hints.needs_the_solver(product._graph.cuts["entry"])
    assert not attempt(before, wrong, Cuts.AT_JOINS, 10**6).proof


def test_a_path_is_dropped_whose_decisions_contradict_each_other():
    def code(*setting):
        return function(f"""
        bb.0:
          $r0 = SUBrr $r0, $r1, AL, def $cpsr
          {chr(10).join(setting)}
          TSTri $r0, 1, AL, implicit-def $cpsr
          Bcc %bb.3, 0, $cpsr
        bb.2:
          BL @g, csr_aapcs, implicit-def $lr, implicit $sp
        bb.3:
          BX_RET AL
        """)

    before = code("$r0 = MOVCCi16 $r0, 1, 1, $cpsr")
    after, wrong = (
        code("Bcc %bb.4, 0, $cpsr", "bb.1:", f"$r0 = MOVi16 {each}, AL", "bb.4:") for each in (1, 2)
    )
    assert attempt(before, after).proof
    assert not attempt(before, wrong).proof
