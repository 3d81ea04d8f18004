"""Matrix products in the MX formats, where each 32 values along K share a power of two."""

import torch
from simpler import _absent

__getattr__ = _absent.names_of(__name__)

_GROUP = 32
_FP4_VALUES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])  # by code; 8 to 15 are their negatives
Case = tuple[torch.Tensor, ...]


def _boxed(exponents: torch.Tensor) -> torch.Tensor:
    """Scales as the cube core reads them: boxes of 16 rows by 2 groups, row of boxes by row."""
    rows, groups = exponents.shape
    boxes = exponents.reshape(rows // 16, 16, groups // 2, 2).transpose(1, 2)
    return (boxes.flatten() + 127).to(torch.uint8).view(torch.float8_e8m0fnu)


def _case(a: Case, b: Case, random: torch.Generator) -> Case:
    """Takes each matrix as stored and as numbers. Returns a, its scales, b, its scales, a zeroed
    result and the right one."""
    (m, k), n = a[1].shape, b[1].shape[1]
    if k % (2 * _GROUP) or m % 16 or n % 16:
        raise ValueError(f"M and N must be multiples of 16, and K of 64, not {m}, {n} and {k}")
    of_rows, of_columns = (torch.randint(3, (i, k // _GROUP), generator=random) for i in (m, n))
    left = a[1].double() * 2 ** of_rows.repeat_interleave(_GROUP, 1)
    right = b[1].double() * 2 ** of_columns.repeat_interleave(_GROUP, 1).T
    a_scales, b_scales = _boxed(of_rows).view(m, -1), _boxed(of_columns).view(-1, n)
    return a[0], a_scales, b[0], b_scales, torch.zeros(m, n), (left @ right).float()


def make_mx_fp8_case(m: int = 128, k: int = 64, n: int = 64, seed: int = 19) -> Case:
    random = torch.Generator().manual_seed(seed)
    a, b = (torch.randint(-10, 10, shape, generator=random).float() for shape in ((m, k), (k, n)))
    return _case((a.to(torch.float8_e4m3fn), a), (b.to(torch.float8_e4m3fn), b), random)


def make_mx_fp4_case(m: int = 128, k: int = 64, n: int = 64, seed: int = 19) -> Case:
    random = torch.Generator().manual_seed(seed)

    def matrix(rows: int, columns: int) -> Case:
        codes = torch.randint(len(_FP4_VALUES), (rows, columns), generator=random)
        pairs = (codes[:, 0::2] + 16 * codes[:, 1::2]).to(torch.uint8)
        return pairs.view(torch.float4_e2m1fn_x2), _FP4_VALUES[codes]

    return _case(matrix(m, k), matrix(k, n), random)
