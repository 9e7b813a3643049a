"""A file of random C functions, each line of whose bodies can be deleted by itself.

Functions come in families that share their variables and a few statements, so that arms and whole
functions have code in common. They are never run as C, so they need not be free of undefined
behaviour: what is judged is each pass against its own input.
"""

from collections.abc import Collection
from random import Random

from ifcvt.fuzz.c import statements
from ifcvt.fuzz.c.scope import TYPES, VECTORS, VariableScope
from ifcvt.fuzz.c.statements import RECORD_SIZES
from ifcvt.fuzz.c.switches import Switches

FEATURES = (
    *statements.BY_FEATURE,
    *("wide", "floats", "narrow", "pressure", "arrays", "large-frames", "aligned", "far-offsets"),
    *("volatile", "constants", "selects", "arguments", "records", "varargs", "attributes"),
    *("loops", "switches", "exits", "tail-calls", "computed-goto", "short"),
)
_FAMILY_SIZE = 3
PRELUDE = "".join(
    (
        "typedef unsigned char byte;\ntypedef long long wide;\n",
        "typedef int vector __attribute__((vector_size(16)));\n",
        "typedef int half_vector __attribute__((vector_size(8)));\n",
        *(
            f"typedef struct {{ {'char' if size < 4 else 'int'} x[{size // 4 or size}]; }} "
            f"record{size};\n"
            for size in RECORD_SIZES
        ),
        *(f"extern {kind} global_{e}[], with_{e}({kind}, int);\n" for kind, e in TYPES.items()),
        "extern int one(int), other(int), many(int, ...), (*to_one)(int), (*to_many)(int, ...);\n",
        "extern int __attribute__((cmse_nonsecure_call)) (*to_nonsecure)(int);\n",
        "extern double __attribute__((cmse_nonsecure_call)) (*to_nonsecure_real)(float, double);\n",
        "static __attribute__((noinline, unused)) int leaf(int x) { return x * x + 1; }\n",
        "extern void stop(int) __attribute__((noreturn));\n",
        "extern const int table[];\nextern void release(int *);\n",
    )
)
# Machine code does not say which registers a variadic call passes, unless it passes them all.
PADDED_CALLS = "".join(
    f"#define {each}(...) {each}(0, 1, 2, 3, __VA_ARGS__)\n" for each in ("many", "to_many")
)


class _Family:
    def __init__(self, switches: Switches, features: frozenset[str], random: Random) -> None:
        self.random, self.scope = random, (scope := VariableScope(switches, features, random))
        makers = [*statements.ALWAYS]
        makers += [
            e for name, some in statements.BY_FEATURE.items() if name in features for e in some
        ]
        self.statements = [
            random.choice(makers)(scope, random) for _ in range(random.randint(3, 9))
        ]
        self.tests = [scope.test() for _ in range(3)]
        self.attribute = self._attribute() if scope.chance("attributes", 0.6) else ""
        is_handler = "interrupt" in self.attribute
        self.result = "void" if is_handler else random.choice(("void", "int", scope.any_type()))
        everything = scope.variables | {name: f"{e} *" for name, e in scope.pointers.items()}
        names = random.sample(list(everything), len(everything))
        most = (
            0
            if is_handler
            else 2
            if "cmse" in self.attribute
            else 9
            if "arguments" in features
            else 4
        )
        self.parameters = {name: everything[name] for name in names[:most]}
        self.locals = {name: everything[name] for name in names[most:]}
        if "cmse" in self.attribute:  # whose arguments and result must fit in registers
            self.locals |= {
                n: e for n, e in self.parameters.items() if e in VECTORS or e in ("wide", "double")
            }
            self.parameters = {n: e for n, e in self.parameters.items() if n not in self.locals}
            self.result = "int" if self.result in VECTORS else self.result
        self.is_plain = bool(self.parameters) and "cmse" not in self.attribute
        self.has_varargs = self.is_plain and not self.attribute and scope.chance("varargs", 0.5)
        if self.is_plain and scope.chance("records", 0.5):
            listed = list(self.parameters.items())
            listed.insert(
                random.randrange(len(listed)), ("r", f"record{random.choice(RECORD_SIZES)}")
            )
            self.parameters = dict(listed)
            self.statements += [
                "i0 += r.x[i0 & 1];",
                random.choice(("many(2, &r);", "many(3, r);")),
            ]
        if self.has_varargs:
            self.statements.append("i0 += __builtin_va_arg(rest, int);")

    def _attribute(self) -> str:
        switches = self.scope.switches
        choices = ["cold", 'pcs("aapcs")']
        if switches.is_bare_metal and (switches.has("wide") or not switches.has("arm")):
            kinds = ["interrupt"]
            if switches.has("clang", "single"):
                kinds.append("interrupt_save_fp")
            choices += [f'{kind}("{each}")' for kind in kinds for each in ("IRQ", "FIQ")]
        if switches.has("clang"):
            choices += ["swiftcall", "minsize"]
        if switches.has("-mcmse"):
            choices += ["cmse_nonsecure_entry"] * 8
        return f"__attribute__(({self.random.choice(choices)})) "

    def _return(self) -> str:
        scope, random = self.scope, self.random
        if scope.chance("tail-calls", 0.6) and self.result in ("void", "int"):
            call = statements.call(scope, random)
            return f"{{ {call}; return; }}" if self.result == "void" else f"return {call};"
        return "return;" if self.result == "void" else f"return {scope.value(self.result)};"

    def _leaving(self) -> str:
        forms = [self._return()] * 4 + ["goto out;"]
        if "exits" in self.scope.features:
            forms += ["stop(i0);", "stop(i0);", "__builtin_trap();", "__builtin_unreachable();"]
        is_possible = not any(map(self.scope.switches.has, ("-fropi", "-mexecute-only")))
        if self.scope.features & {"computed-goto", "cleanups"} == {"computed-goto"} and is_possible:
            forms += [
                "goto *(i0 & 1 ? &&out : *(void **)p0);",
                "if (*p0) goto *(i0 ? &&out : &&top);",
            ]
        return self.random.choice(forms)

    def _code(self, fewest: int, most: int) -> list[str]:
        return self.random.choices(self.statements, k=self.random.randint(fewest, most))

    def _arm(self, depth: int) -> list[str]:
        code = self._code(0, 2)
        if depth and self.random.random() < 0.3:
            code += self._choice(depth - 1)
        code += self._code(0, 1) + ([self._leaving()] if self.random.random() < 0.25 else [])
        return [f"  {each}" for each in code]

    def _choice(self, depth: int) -> list[str]:
        scope, random = self.scope, self.random
        test = random.choice(self.tests)
        if scope.chance("switches", 0.3):
            first = random.choice((0, 0, 1, 40))
            cases = [
                line
                for number in range(first, first + random.randint(4, 6))
                for line in (
                    f"case {number}:;",
                    *self._arm(0),
                    *(["  break;"] if random.random() < 0.8 else []),
                )
            ]
            return [f"switch ({random.choice(('i0', 'i0 & 7', '*p0'))}) {{", *cases, "}"]
        if scope.chance("loops", 0.35):
            heads = (f"while (*(volatile int *)p0 && {test})", "for (int n = i0; n > 0; n--)")
            return [f"{random.choice(heads)} {{", *self._arm(depth), "}"]
        if random.random() < 0.15:
            test += f" {random.choice(('&&', '||'))} {random.choice(self.tests)}"
        otherwise = ["} else {", *self._arm(depth)] if random.random() < 0.6 else []
        return [f"if ({test}) {{", *self._arm(depth), *otherwise, "}"]

    def _declarations(self) -> list[str]:
        scope, random = self.scope, self.random
        lines = [
            f"{kind} {name} = "
            + (f"*({kind} *)global_i;" if "*" in kind else f"global_{TYPES[kind]}[{number}];")
            for number, (name, kind) in enumerate(self.locals.items())
        ]
        for name, kind in scope.arrays.items():
            aligned = f" __attribute__((aligned({8 << random.randrange(8)})))"
            attribute = aligned if scope.chance("aligned", 0.5) else ""
            lines.append(f"{kind} {name}[{scope.lengths[name]}]{attribute};")
        if self.has_varargs:
            lines.append(
                f"__builtin_va_list rest; __builtin_va_start(rest, {[*self.parameters][-1]});"
            )
        return lines

    def function(self, name: str) -> str:
        scope, random = self.scope, self.random
        lines = [*self._declarations(), "top:;"]
        if random.random() < 0.3:  # so that only a part of the function needs a frame
            lines.append(f"if ({random.choice(self.tests)}) {self._return()}")
        escapes = ("many(0, {});", '__asm__ volatile("" :: "r"({}) : "memory");')
        lines += [random.choice(escapes).format(each) for each in scope.arrays]
        for _ in range(0 if "short" in scope.features else random.randint(1, 2)):
            lines += self._code(0, 2) + self._choice(1)
        lines += [*self._code(1, 2), "out:;"]
        if scope.chance("pressure", 0.8):
            lines += [
                f"global_{TYPES[e]}[{n}] = {v};" for n, (v, e) in enumerate(scope.variables.items())
            ]
        listed = [f"{kind} {name}" for name, kind in self.parameters.items()]
        if self.has_varargs:
            listed.append("...")
        head = f"{self.attribute}{self.result} {name}({', '.join(listed) or 'void'})"
        return "".join((f"{head} {{\n", *(f"  {e}\n" for e in (*lines, self._return())), "}\n"))


def functions(
    switches: Switches, random: Random, count: int, wanted: Collection[str] = (), *, share: float
) -> dict[str, str]:
    """By name. They follow `PRELUDE`, and have the `wanted` features and a share of the rest."""
    made: dict[str, str] = {}
    while len(made) < count:
        features = frozenset(e for e in FEATURES if e in wanted or random.random() < share)
        features -= {"cleanups", "alloca"} if "asm" in features else set()  # no jump leaves those
        family = _Family(switches, features, random)
        for number in range(len(made), min(count, len(made) + _FAMILY_SIZE)):
            made[f"fn{number}"] = family.function(f"fn{number}")
    return made
