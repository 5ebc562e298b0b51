"""Seeded tile kernels within the language of the vendor's wheel, some of them mistaken."""

import dataclasses
import math
import random

TORCH = {"FP32": "float32", "FP16": "float16", "BF16": "bfloat16", "INT32": "int32", "INT8": "int8", "BOOL": "bool"}
FLOATS = ("FP32", "FP16", "BF16")
CASTS = {"FP32": ("FP16", "BF16", "INT32"), "FP16": ("FP32", "INT8"), "INT8": ("FP16",), "BOOL": ("FP16",)}
UNARY = "exp abs neg sqrt rsqrt reciprocal relu log log1p exp2 ceil round sigmoid sign expm1 log2 floor".split()  # noqa: SIM905
NOT_ON_ONE_AXIS = ("clip", "exp2", "expm1", "round")  # the wheel has these only for 2 to 4 axes
MOST_TILES = 24  # of one operator; the wheel's time grows with them


@dataclasses.dataclass
class Value:
    name: str
    shape: list[int]
    dtype: str


class Kernel:
    """Each step takes the latest value and gives the next, or None where it does not apply."""

    def __init__(self, seed: str) -> None:
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.parameters: list[Value] = []
        self.values: list[Value] = []
        self.lines: list[str] = []
        self.rank = 0  # of the tile that is set

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def parameter(self, shape: list[int], dtype: str) -> Value:
        self.parameters.append(Value(f"p{len(self.parameters)}", shape, dtype))
        return self.parameters[-1]

    def let(self, expression: str, shape: list[int], dtype: str) -> Value:
        self.values.append(Value(f"v{len(self.values)}", shape, dtype))
        self.lines.append(f"{self.values[-1].name} = {expression}")
        return self.values[-1]

    def apply(self, calls: list[str], x: Value) -> Value | None:
        call = self.pick([each for each in calls if len(x.shape) > 1 or not each.startswith(NOT_ON_ONE_AXIS)])
        return self.let("pypto." + call.format(x.name), x.shape, x.dtype) if x.dtype in FLOATS else None

    def set_tile(self, shape: list[int]) -> None:
        (sort,) = self.random.choices(["good", "large", "odd", "short", "long", "missing"], [56, 30, 7, 3, 2, 2])
        tile = [*shape[:-1], -(-shape[-1] // 32) * 32]
        most = self.pick([16384, 24576, 32768, 49152, 10**6] if sort == "large" else [2048, 4096, 8192])
        while math.prod(tile) > most and math.prod(shape) < math.prod(tile) * MOST_TILES / 2:
            axis = self.pick([axis for axis, size in enumerate(tile) if size > (32 if axis == len(tile) - 1 else 1)])
            tile[axis] = -(-tile[axis] // 64) * 32 if axis == len(tile) - 1 else -(-tile[axis] // 2)
        tile[-1] += self.pick([-12, -8, 3]) if sort == "odd" else 0
        tile = {"short": tile[1:], "long": [*tile, 32], "missing": []}.get(sort, tile)
        self.lines += [f"pypto.set_vec_tile_shapes(*{tile})"] if tile else []
        self.rank = len(shape)

    def unary(self, x: Value) -> Value | None:
        return self.apply([name + "({})" for name in UNARY], x)

    def binary(self, x: Value) -> Value | None:
        shape, axis = list(x.shape), self.random.randrange(len(x.shape))
        shape[axis] = shape[axis] + 8 if self.chance(0.04) else self.pick([1, shape[axis]])
        dtype = self.pick(FLOATS) if self.chance(0.05) else x.dtype
        earlier = [each.name for each in self.values if (each.shape, each.dtype) == (x.shape, x.dtype)]
        other = self.pick([*earlier, "2"]) if self.chance(0.5) else self.parameter(shape, dtype).name
        op = self.pick(["add", "sub", "mul", "maximum", "div" if x.dtype in FLOATS else "minimum"])
        return self.let(f"pypto.{op}({x.name}, {other})", x.shape, x.dtype)

    def cast(self, x: Value) -> Value | None:
        dtype = self.pick(CASTS.get(x.dtype, ("FP32",)))
        narrow = self.let(f"pypto.cast({x.name}, pypto.DT_{dtype})", x.shape, dtype)
        return self.cast(narrow) if dtype == "INT8" else narrow

    def select(self, x: Value) -> Value | None:
        if x.dtype not in FLOATS:
            return None
        other = self.parameter(x.shape, x.dtype).name
        return self.let(f"pypto.where(pypto.gt({x.name}, 0.5), {x.name}, {other})", x.shape, x.dtype)

    def reduce(self, x: Value) -> Value | None:
        axis, keeps = self.random.randrange(len(x.shape)), len(x.shape) == 1 or self.chance(0.7)
        op = self.pick(["sum", "amax", "amin"])
        shape = [*x.shape[:axis], *[1] * keeps, *x.shape[axis + 1 :]]
        y = self.let(f"pypto.{op}({x.name}, {axis}, {keeps})", shape, x.dtype)
        return self.let(f"{x.name} - {y.name}", x.shape, x.dtype) if keeps and self.chance(0.6) else y

    def composite(self, x: Value) -> Value | None:
        calls = ["softmax({}, -1)", "softmax({}, 0)", "rms_norm({})", "clone({})", "cumsum({}, 0)", "cumsum({}, -1)"]
        return self.apply([*calls, "clip({}, 0.0, 1.0)", "pow({}, 2)", "lrelu({})", "round({}, 2)"], x)

    def top(self, x: Value) -> Value | None:
        k = min(self.pick([8, 64]), x.shape[-1])
        return self.let(f"pypto.topk({x.name}, {k})[0]", [*x.shape[:-1], k], x.dtype) if x.dtype == "FP32" else None

    def fill(self, x: Value) -> Value | None:
        if self.chance(0.5):
            made = f"pypto.full({x.shape}, 1, pypto.DT_{x.dtype})"
        else:
            made = f"pypto.expand_clone({self.parameter([*x.shape[:-1], 1], x.dtype).name}, {x.shape})"
        return self.let(f"{x.name} + {made}", x.shape, x.dtype)

    def view(self, x: Value) -> Value | None:
        shape = [self.pick([size, -(-size // 2)]) for size in x.shape]
        offsets = [self.pick([0, whole - size]) for whole, size in zip(x.shape, shape, strict=True)]
        return self.let(f"pypto.view({x.name}, {shape}, {offsets})", shape, x.dtype)

    def reshape(self, x: Value) -> Value | None:
        if len(x.shape) > 2:
            shape = [x.shape[0] * x.shape[1], *x.shape[2:]]
        else:
            shape = [2, x.shape[0] // 2, *x.shape[1:]] if x.shape[0] % 2 == 0 else [1, *x.shape]
        return self.let(f"pypto.reshape({x.name}, {shape})", shape, x.dtype)

    def transpose(self, x: Value) -> Value | None:
        if len(x.shape) < 2:
            return None
        (a, b), shape = self.random.sample(range(len(x.shape)), 2), list(x.shape)
        shape[a], shape[b] = shape[b], shape[a]
        y = self.let(f"pypto.transpose({x.name}, {a}, {b})", shape, x.dtype)
        self.rank = 0
        return y

    def concat(self, x: Value) -> Value | None:
        if len(x.shape) < 2:
            return None
        axis, other = self.random.randrange(len(x.shape)), self.parameter(x.shape, x.dtype)
        shape = [size * (1 + (at == axis)) for at, size in enumerate(x.shape)]
        return self.let(f"pypto.concat([{x.name}, {other.name}], {axis})", shape, x.dtype)

    def gather(self, x: Value) -> Value | None:
        index = self.parameter(x.shape, "INT32").name
        return self.let(f"pypto.gather({x.name}, {self.random.randrange(len(x.shape))}, {index})", x.shape, x.dtype)

    def matmul(self, x: Value) -> Value | None:
        if len(x.shape) < 2 or x.dtype not in FLOATS or math.prod(x.shape[:-2]) > 4:
            return None
        m, k, n = (self.pick([64, 128, 128, 256] if self.chance(0.95) else [40, 72, 512]) for _ in range(3))
        deep = k * self.pick([1, 2, 4]) if self.chance(0.95) else k + 24
        if self.chance(0.96):
            splits = len(x.shape) == 2 and self.chance(0.1)
            self.lines.append(f"pypto.set_cube_tile_shapes([{m}, {m}], [{k}, {deep}], [{n}, {n}], {splits})")
        width, turned = self.pick([24, 64, 256]), self.chance(0.3)
        other = self.parameter(x.shape[:-2] + [x.shape[-1], width][:: -1 if turned else 1], x.dtype)
        dtype, self.rank = self.pick(["FP32", x.dtype]), 0
        call = f"pypto.matmul({x.name}, {other.name}, pypto.DT_{dtype}, b_trans={turned})"
        return self.let(call, [*x.shape[:-1], width], dtype)

    def chain(self, x: Value) -> Value:
        steps = [self.unary, self.binary, self.reduce, self.matmul] * 2 + [self.binary, self.cast, self.select]
        steps += [
            self.top,
            self.fill,
            self.composite,
            self.composite,
            self.view,
            self.reshape,
            self.transpose,
            self.concat,
            self.gather,
        ]
        for _ in range(self.random.randint(1, 5)):
            if self.rank != len(x.shape):
                self.set_tile(x.shape)
            x = self.pick(steps)(x) or self.binary(x) or x
        if self.rank != len(x.shape):
            self.set_tile(x.shape)
        return x

    def source(self) -> str:
        outer = self.pick([[], *[[16], [33], [64], [128], [256]] * 2, [2, 32], [4, 24], [3, 64], [2, 2, 16], [2, 3, 8]])
        shape = [*outer, self.pick([32, 64, 100, 128, 200, 256, 384, 512])]
        dtype = self.pick(["FP32", "FP32", "FP32", "FP16", "BF16", "INT32"])
        form = self.pick(["plain", "plain", "assemble", "loop", "dynamic", "branch"])
        rest = [0] * (len(shape) - 1)
        if form in ("plain", "assemble"):
            y = self.chain(self.parameter(shape, dtype))
            out = self.parameter(y.shape, y.dtype).name
            store = (
                f"{out}[:] = {y.name}" if form == "plain" else f"pypto.assemble({y.name}, {[0] * len(y.shape)}, {out})"
            )
            body = [*self.lines, store]
        else:
            x = self.parameter([2 * shape[0], *shape[1:]], dtype)
            y = self.chain(self.let(f"pypto.view({x.name}, {shape}, [i * {shape[0]}, *{rest}])", shape, dtype))
            out = self.parameter([2 * y.shape[0], *y.shape[1:]], y.dtype).name
            store = f"pypto.assemble({{}}, [i * {y.shape[0]}, *{[0] * (len(y.shape) - 1)}], {out})"
            stores = [store.format(y.name)]
            if form == "branch":
                stores = [
                    "if pypto.is_loop_begin(i):",
                    "    " + store.format(f"{y.name} * 2"),
                    "else:",
                    "    " + stores[0],
                ]
            count = f"p0.shape[0] // {shape[0]}" if form == "dynamic" else 2
            body = [f"for i in pypto.loop({count}):", *("    " + line for line in self.lines + stores)]
        sizes = {each.name: list(map(str, each.shape)) for each in self.parameters}
        sizes["p0"][0] = "pypto.DYNAMIC" if form == "dynamic" else sizes["p0"][0]
        declared = (
            f"{p.name}: pypto.Tensor([{', '.join(sizes[p.name])}], pypto.DT_{p.dtype})" for p in self.parameters
        )
        given = (f"torch.zeros({p.shape}, dtype=torch.{TORCH[p.dtype]})" for p in self.parameters)
        head = [
            "import pypto, torch",
            "STAGE = {'compile_stage': pypto.CompStage.EXECUTE_GRAPH}",
            "@pypto.frontend.jit(runtime_options={'run_mode': pypto.RunMode.SIM}, host_options=STAGE)",
            f"def kernel({', '.join(declared)}):",
        ]
        return "\n".join([*head, *("    " + line for line in body), f"kernel({', '.join(given)})", ""])
