"""Each workload as tilerun runs it, and in every form that PyTorch might run fastest."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from native import DTYPES, Native, describe

Run = Callable[[], torch.Tensor]


@dataclass
class Contest:
    ours: Run
    peers: dict[str, Run]  # the fastest sets the ratio
    expected: torch.Tensor
    tolerance: float  # as a share of the largest expected element
    floor: Callable[[], float]
    others: dict[str, Run] = field(default_factory=dict)  # shown, but no part of the target


def random(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype).uniform_(-1, 1)


def tolerance_of(dtype: torch.dtype) -> float:
    return max(4 * torch.finfo(dtype).eps, 2e-5)


@dataclass(frozen=True)
class Attention:
    batch: int = 16
    heads: int = 16
    kv_heads: int = 1
    head_size: int = 128
    block_size: int = 128
    context: int = 8192
    dtype: torch.dtype = torch.bfloat16
    blocks_per_task: int = 0

    def __str__(self) -> str:
        unrolled = f", {self.blocks_per_task} a task" if self.blocks_per_task else ""
        return (
            f"attention {DTYPES[self.dtype]}, batch {self.batch}, {self.heads}/{self.kv_heads} "
            f"heads of {self.head_size}, {self.context} tokens in blocks of {self.block_size}"
            f"{unrolled}"
        )

    def prepare(self, native: Native) -> Contest:
        blocks = self.batch * self.context // self.block_size
        cache = (blocks, self.block_size, self.kv_heads, self.head_size)
        query = 4 * random((self.batch, self.heads, self.head_size), self.dtype)
        keys, values = random(cache, self.dtype), random(cache, self.dtype)
        table = torch.randperm(blocks, dtype=torch.int32).view(self.batch, -1)
        lengths = torch.full((self.batch,), self.context, dtype=torch.int32)
        out = torch.empty_like(query)
        tensors = (out, query, keys, values, table, lengths)
        arrays = describe(*tensors)

        def ours() -> torch.Tensor:
            native.attention(arrays, self.blocks_per_task)
            return tensors[0]

        # PyTorch gets a contiguous cache, gathered outside the timing. It is ten times faster
        # with a group's heads as the rows of one query than with enable_gqa.
        k, v = (c[table].flatten(1, 2).transpose(1, 2).contiguous() for c in (keys, values))
        q = query.view(self.batch, self.kv_heads, -1, self.head_size)
        scale = self.head_size**-0.5
        expected = [
            torch.softmax(q[i].double() @ k[i].double().mT * scale, -1) @ v[i].double()
            for i in range(self.batch)
        ]
        return Contest(
            ours=ours,
            peers={"SDPA": lambda: F.scaled_dot_product_attention(q, k, v)},
            others={"matmul, softmax, matmul": lambda: torch.softmax(q * scale @ k.mT, -1) @ v},
            expected=torch.stack(expected),
            tolerance=tolerance_of(self.dtype),
            floor=lambda: native.time_reading(keys, values),
        )


@dataclass(frozen=True)
class Gemm:
    batch: int
    m: int
    n: int
    k: int
    dtype: torch.dtype = torch.float32
    transposed: str = ""  # "a", "b" or "ab"
    parts: int = 0  # if set, k is split, four matrices go to a task, and add tasks sum into c

    def __str__(self) -> str:
        turned = f", {self.transposed} transposed" if self.transposed else ""
        split = f", summed from {self.parts} parts" if self.parts else ""
        sizes = f"{self.batch} of {self.m}x{self.n}x{self.k}"
        return f"GEMM {DTYPES[self.dtype]}, {sizes}{turned}{split}"

    def operand(self, name: str, rows: int, cols: int) -> torch.Tensor:
        if name in self.transposed:
            return random((self.batch, cols, rows), self.dtype).mT
        return random((self.batch, rows, cols), self.dtype)

    def prepare(self, native: Native) -> Contest:
        a, b = self.operand("a", self.m, self.k), self.operand("b", self.k, self.n)
        c = torch.zeros((self.batch, self.m, self.n), dtype=self.dtype)
        theirs = torch.empty_like(c)
        arrays = describe(c, a, b)

        def ours() -> torch.Tensor:
            """With parts, each run adds to c, so only the first gives the product."""
            if self.parts:
                native.gemm(arrays, True, 4, self.k // self.parts)
            else:
                native.gemm(arrays, False, 0, 0)
            return c

        def floor() -> float:
            # Processors with bf16 instructions multiply it at up to twice the rate of f32.
            operations = 2 * self.batch * self.m * self.n * self.k
            operations //= 2 if self.dtype == torch.bfloat16 else 1
            return max(native.time_arithmetic(operations), native.time_reading(a, b))

        return Contest(
            ours=ours,
            peers={"bmm(out=)": lambda: torch.bmm(a, b, out=theirs), "bmm": lambda: a.bmm(b)},
            expected=a.double() @ b.double(),
            tolerance=tolerance_of(self.dtype),
            floor=floor,
        )


Workload = Attention | Gemm

WITH_TARGETS: list[Workload] = [
    Attention(batch=16, blocks_per_task=1),
    Attention(batch=256, blocks_per_task=1),
    Gemm(1000, 128, 128, 256, parts=2),
]

OTHER_SHAPES: list[Workload] = [
    Attention(),
    Attention(blocks_per_task=64),
    Attention(dtype=torch.float16),
    Attention(dtype=torch.float32),
    Attention(heads=32, kv_heads=8, context=2048),
    Attention(heads=32, kv_heads=8, context=2048, block_size=16),
    Attention(heads=12, kv_heads=12, head_size=64, context=2048, block_size=32),
    Attention(batch=1, heads=28, kv_heads=4, head_size=80, context=32768, block_size=256),
    Gemm(1000, 128, 128, 256),
    Gemm(1000, 128, 128, 128, dtype=torch.bfloat16),
    Gemm(500, 128, 128, 128, transposed="a"),
    Gemm(500, 128, 128, 128, transposed="b"),
    Gemm(200, 97, 131, 75),
    Gemm(20000, 12, 20, 16),
    Gemm(1, 2048, 2048, 2048),
    Gemm(1, 2048, 2048, 2048, dtype=torch.bfloat16, transposed="b"),
    Gemm(1, 1, 8192, 4096, dtype=torch.bfloat16, transposed="b"),
    Gemm(1, 1, 8192, 4096, dtype=torch.bfloat16),
    Gemm(1, 8192, 1, 4096, dtype=torch.bfloat16),
]
