"""Small random C functions, since a fault that C can reach matters most."""

from random import Random

PRELUDE = """\
extern int g(int), h(int, int), global;
extern void stop(int) __attribute__((noreturn));
typedef int (*callback)(int);
"""
_PARAMETERS = "int a, int b, volatile int *p, int *q, callback k, float x"
_CPUS = ("cortex-a8", "cortex-a9", "cortex-a15", "swift", "swift", "cortex-m4", "cortex-m7")


class _Writer:
    def __init__(self, random: Random) -> None:
        self.random = random
        # Few distinct statements, so that arms share some.
        self.statements = [self.statement() for _ in range(random.randint(3, 6))]
        self.tests = [self.test() for _ in range(3)]

    def value(self) -> str:
        number = self.random.choice((0, 1, 3, 7, 200, 4096, -1))
        forms = (
            "a",
            "b",
            f"{number}",
            f"{number}",
            f"a + {number}",
            "a - b",
            "b << 2",
            "q[1]",
            "p[0]",
            "a ^ b",
        )
        return self.random.choice(forms)

    def test(self) -> str:
        comparison = self.random.choice(("==", "!=", "<", ">=", ">", "<="))
        left = self.random.choice(("a", "b", "(unsigned)a", "(a & 4)", "q[0]", "x", "a + b"))
        test = f"{left} {comparison} {self.random.choice(('0', '0', '5', 'b'))}"
        likelihood = self.random.choice((None, None, None, 0, 1))
        return test if likelihood is None else f"__builtin_expect({test}, {likelihood})"

    def statement(self) -> str:
        slot, value = self.random.randrange(3), self.value()
        forms = [
            f"p[{slot}] = {value};",
            f"q[{slot}] = {value};",
            f"a = {value};",
            f"b += {value};",
        ] * 3
        forms += [
            f"a = g({value});",
            f"h({value}, a);",
            "x += 1.5f;",
            "global = a;",
            f"b = a > {value} ? a : b;",
        ]
        return self.random.choice([*forms, '__asm__ volatile("nop");', f"a = q[{slot}];"])

    def leaving(self) -> str:
        value = self.value()
        forms = [f"return {value};"] * 3 + [
            f"return g({value});",
            "return k(a);",
            "stop(a);",
            "goto out;",
        ]
        return self.random.choice([*forms, "__builtin_trap();", "__builtin_unreachable();"])

    def arm(self, depth: int) -> str:
        code = self.random.choices(self.statements, k=self.random.randint(0, 2))
        if depth and self.random.random() < 0.4:
            code.append(self.choice(depth - 1))
        code += self.random.choices(self.statements, k=self.random.randint(0, 1))
        return "{ " + " ".join(code + [self.leaving()] * (self.random.random() < 0.25)) + " }"

    def choice(self, depth: int) -> str:
        roll, test = self.random.random(), self.random.choice(self.tests)
        if roll < 0.08:
            cases = " ".join(f"case {number}: {self.arm(0)} break;" for number in range(5))
            return f"switch (b) {{ {cases} }}"
        if roll < 0.16:
            return f"while (p[2] && {test}) {self.arm(depth)}"
        if roll < 0.3:
            test += f" {self.random.choice(('&&', '||'))} {self.random.choice(self.tests)}"
        return f"if ({test}) {self.arm(depth)}" + f" else {self.arm(depth)}" * (
            self.random.random() < 0.65
        )


def c_function(name: str, random: Random) -> str:
    writer = _Writer(random)
    body = "".join(f"  {writer.choice(2)}\n" for _ in range(random.randint(1, 2)))
    result = random.choice(("a", "0", "a + b", "(int)x"))
    return f"int {name}({_PARAMETERS}) {{\n{body}out:\n  return {result};\n}}\n"


def clang_flags(random: Random, triple: str, cpu: str) -> list[str]:
    cpu = cpu or random.choice(_CPUS)
    is_microcontroller = cpu.startswith("cortex-m")
    is_thumb = (
        triple.startswith("thumb") if triple else is_microcontroller or random.random() < 0.65
    )
    triple = triple or ("thumbv7em-none-eabihf" if is_microcontroller else "armv7a-linux-gnueabihf")
    level = random.choice(("-O2", "-Os", "-Oz"))
    return [f"--target={triple}", f"-mcpu={cpu}", "-mthumb" if is_thumb else "-marm", level]
