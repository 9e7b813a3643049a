"""Statements without control flow. Each kind belongs to a feature, which a batch has or lacks."""

from collections.abc import Callable
from random import Random

from ifcvt.fuzz.c.scope import REALS, TYPES, VECTORS, VariableScope
from ifcvt.fuzz.c.vector_loops import vector_loop
from ifcvt.fuzz.limits import near_a_limit

Maker = Callable[[VariableScope, Random], str]
RECORD_SIZES = (3, 8, 12, 20, 28, 68, 300)
_NEEDING_A_FRAME_POINTER = {"arrays", "alloca", "addresses", "attributes", "arguments", "vectors"}
_NEEDING_A_FRAME_POINTER |= {"vector-loops", "-pg", "-fno-omit-frame-pointer", "-mstackrealign"}
_NEEDING_A_FRAME_POINTER |= {"-mframe-chain=aapcs", "-mframe-chain=aapcs+leaf"}


def _assignment(scope: VariableScope, random: Random) -> str:
    kind = scope.any_type()
    return f"{scope.variable(kind)} {random.choice(('=', '+='))} {scope.value(kind)};"


def _store(scope: VariableScope, _random: Random) -> str:
    kind = scope.any_type()
    return f"{scope.place(kind)} = {scope.value(kind)};"


def _run(scope: VariableScope, random: Random) -> str:
    kind = scope.any_type()
    names = scope.of_type(kind)
    places = scope.places(kind, random.randint(2, 6))
    if random.random() < 0.3:
        random.shuffle(places)
    start = random.randrange(len(names))
    form = random.choice(("{0} = {1};", "{1} = {0};", "{0} += {1};"))
    return " ".join(
        form.format(names[(start + index) % len(names)], place)
        for index, place in enumerate(places)
    )


def _step(scope: VariableScope, random: Random) -> str:
    name, kind = random.choice(list(scope.pointers.items()))
    forms = (
        f"{name} += {random.choice((1, 2, 3, 4, -1, -2, -4))};",
        f"{name} = *({kind} **){name};",
    )
    return random.choice((*forms, forms[0], f"*{name}++ = {scope.variable(kind)};"))


def _address(scope: VariableScope, random: Random) -> str:
    return f"&{scope.places(random.choice([*(scope.pointers | scope.arrays).values()]), 8)[0]}"


def _copy(scope: VariableScope, random: Random) -> str:
    to, source, size = _address(scope, random), _address(scope, random), random.randint(2, 8)
    if random.random() < 0.25:
        return f"__builtin_memset({to}, 0, {size} * sizeof *{to});"
    return f"__builtin_memcpy({to}, {source}, {size} * sizeof *{to});"


def call(scope: VariableScope, random: Random) -> str:
    arguments = [scope.operand("int")]
    for _ in range(random.randint(0, 7) if "arguments" in scope.features else 0):
        record = f"*(record{random.choice(RECORD_SIZES)} *)p0"
        arguments.append(
            record if scope.chance("records", 0.3) else scope.operand(scope.any_type())
        )
    if scope.arrays and random.random() < 0.6:
        arguments.append(random.choice(list(scope.arrays)))
    if len(arguments) > 1:
        return f"{random.choice(('many', 'many', 'to_many'))}({', '.join(arguments)})"
    callees = ["one", "other", "(*to_one)", "((int (*)(int))p0)", "leaf", "leaf"]
    if scope.switches.has("-mcmse"):
        callees += ["(*to_nonsecure)"] * 3
    callee, first = random.choice(callees), arguments[0]
    forms = [f"{callee}({first})"] * 8 + [f"{callee}((int){callee})"]
    forms += [f"((int (*)(int, int, int, int))p0)({first}, 1, 2, i0)"]
    if scope.switches.has("-mcmse"):
        forms += [f"(*to_nonsecure_real)({first}, i0)"] * 2
    return random.choice(forms)


def _call(scope: VariableScope, random: Random) -> str:
    kind = scope.any_type()
    typed = f"{scope.variable(kind)} = with_{TYPES[kind]}({scope.operand(kind)}, i0);"
    return random.choice((f"{call(scope, random)};", f"i0 = {call(scope, random)};", typed))


def _free_registers(scope: VariableScope) -> list[str]:
    """Less those that may be the frame pointer or the base pointer, or are reserved."""
    numbers = [0, 1, 2, 3, 4, 5, 8, 10, 12, 14]
    if not scope.switches.has("-frwpi"):
        numbers.append(9)
    may_need_them = _NEEDING_A_FRAME_POINTER & {*scope.features, *scope.switches.flags}
    if scope.switches.has("clang", "--target=arm-none-eabi") and not may_need_them:
        numbers += [6, 7, 11]
    return [f"r{each}" for each in numbers if not scope.switches.has(f"-ffixed-r{each}")]


def _clobber(scope: VariableScope, random: Random) -> str:
    names = [*_free_registers(scope), "cc", "memory"]
    if scope.switches.has("single") and random.random() < 0.4:
        names = [f"d{each}" for each in range(16)]
    listed = ", ".join(f'"{e}"' for e in random.sample(names, random.randint(1, len(names))))
    return f'__asm__ volatile("" ::: {listed});'


def _pin(scope: VariableScope, random: Random) -> str:
    """Values that must be in certain registers at once, which makes copies and leaves few free."""
    names = [name for name, kind in scope.variables.items() if kind in ("int", "unsigned")]
    names = random.sample(names, random.randint(1, min(len(names), 7)))
    registers = random.sample(_free_registers(scope)[:9], len(names))
    pairs = list(zip(names, registers, strict=True))
    declared = " ".join(f'register int {to} __asm__("{to}") = {name};' for name, to in pairs)
    operands = ", ".join(f'"+r"({each})' for each in registers)
    results = " ".join(f"{name} = {source};" for name, source in pairs)
    return f'{{ {declared} __asm__ volatile("" : {operands}); {results} }}'


def _asm(scope: VariableScope, random: Random) -> str:
    kind = scope.any_type()
    name, place = scope.variable("int"), scope.places(kind, 1)[0]
    forms = [
        f'__asm__ volatile("" : "+m"({place}));',
        f'__asm__ volatile("mov %0, %1" : "=&r"({name}) : "r"({scope.operand("int")}) : "cc");',
        f'__asm__ goto("" :: "r"({name}) :: out);',
        f'__asm__ goto("" : "+r"({name}) ::: out);',
    ]
    if kind == "wide" and scope.switches.has("wide"):
        forms += [f'__asm__ volatile("" : "+r"({scope.variable(kind)}));'] * 3
    if kind in (*REALS, *VECTORS) and scope.switches.has("double"):
        forms += [
            f'__asm__ volatile("" : "+{"t" if kind == "float" else "w"}"({scope.variable(kind)}));'
        ] * 3
    return random.choice(forms)


def _cleanup(scope: VariableScope, random: Random) -> str:
    """With -fexceptions, this makes a landing pad."""
    inside = " ".join(
        random.choice((_call, _run, _step, _assignment))(scope, random) for _ in range(3)
    )
    return f"{{ int held __attribute__((cleanup(release))) = i0; one(1); {inside} held += *p0; }}"


def _filler(scope: VariableScope, random: Random) -> str:
    size = 4 * near_a_limit(random, 10)
    if scope.switches.has("gcc"):  # which counts an asm's lines, and does not read them
        return '__asm__ volatile("' + "nop;" * min(size // 4, 80) + '");'
    return f'__asm__ volatile(".space {size}");'


def _atomic(scope: VariableScope, random: Random) -> str:
    kinds = [e for e in scope.variables.values() if e not in (*VECTORS, *REALS)]
    kind, order = random.choice(kinds), random.choice((0, 5))
    name, place = scope.variable(kind), f"&{scope.places(kind, 1)[0]}"
    operation = random.choice(("exchange_n", "fetch_add", "fetch_nand"))
    forms = (
        f"{name} = __atomic_load_n({place}, {order});",
        f"__atomic_store_n({place}, {name}, {order});",
        f"{name} = __atomic_{operation}({place}, {scope.operand(kind)}, {order});",
        f"{name} = __sync_val_compare_and_swap({place}, {name}, {scope.operand(kind)});",
        f"i0 = __sync_bool_compare_and_swap({place}, {name}, {scope.operand(kind)});",
    )
    return random.choice(forms)


def _builtin(scope: VariableScope, random: Random) -> str:
    kind = random.choice([e for e in scope.variables.values() if e in ("int", "unsigned", "wide")])
    name, one, two = scope.variable(kind), scope.operand(kind), scope.operand(kind)
    operation = random.choice(("add", "sub", "mul"))
    forms = [f"i0 += __builtin_{operation}_overflow({one}, {two}, &{name});"] * 3
    forms += [f"{name} = __builtin_{each}({one});" for each in ("abs", "clz", "bswap32")]
    if scope.switches.has("dsp"):
        forms += [f"{name} = __builtin_arm_{e}({one}, {two});" for e in ("qadd", "uadd8", "ssub16")]
        forms += [f"{name} = __builtin_arm_sel({one}, {two});"] * 2
    return random.choice(forms)


def _lane(scope: VariableScope, random: Random) -> str:
    vector, lane = scope.variable(random.choice(VECTORS)), random.randrange(2)
    scalar = scope.variable(scope.scalar_type())
    return random.choice((f"{vector}[{lane}] = {scalar};", f"{scalar} = {vector}[{lane}];"))


def _special_address(scope: VariableScope, random: Random) -> str:
    addresses = ["__builtin_return_address(0)", "__builtin_frame_address(0)", "table", "other"]
    if not scope.switches.has("-mexecute-only") and not scope.switches.has("-mpure-code"):
        addresses.append("({ extern __thread int per_thread; &per_thread; })")
    return f"i0 += (int){random.choice(addresses)};"


def _allocation(_scope: VariableScope, random: Random) -> str:
    forms = ("many(0, __builtin_alloca(i0 & 255));", "{ int some[(i0 & 63) + 1]; many(1, some); }")
    return random.choice(forms)


def _kernel(scope: VariableScope, random: Random) -> str:
    """A counted loop over arrays, such as vectorisers and hardware loops are made for."""
    kind = scope.scalar_type()
    to, source = (f"(({kind} *){random.choice(list(scope.pointers))})[n]" for _ in range(2))
    name, table = scope.variable(kind), f"global_{TYPES[kind]}[n]"
    value = f"{source} {random.choice('+-*')} {random.choice((table, name, scope.constant(kind)))}"
    forms = (
        f"{name} += {value};",
        f"{table} = {value};",
        f"{to} = {table} + {name};",
        f"if ({source} > {name}) {name} = {source};",
        f"if ({table} > 0) {table} = {value};",
    )
    body = " ".join(random.sample(forms, random.randint(1, 2)))
    count = random.choice(("i0", "i0", "(i0 & 63)", "i0 * 4", str(random.randint(3, 99))))
    return f"for (int n = 0, count = {count}; n < count; n++) {{ {body} }}"


ALWAYS: tuple[Maker, ...] = (_assignment, _assignment, _store, _store)
BY_FEATURE: dict[str, tuple[Maker, ...]] = {
    "runs": (_run, _run, _run, _run, _step),
    "steps": (_step,),
    "copies": (_copy,),
    "calls": (_call, _call),
    "clobbers": (_clobber,),
    "pins": (_pin,),
    "filler": (_filler,),
    "atomics": (_atomic,),
    "builtins": (_builtin, _builtin),
    "vectors": (_lane,),
    "addresses": (_special_address,),
    "alloca": (_allocation,),
    "kernels": (_kernel,),
    "vector-loops": (vector_loop,) * 6,
    "asm": (_asm,),
    "cleanups": (_cleanup,),
}
