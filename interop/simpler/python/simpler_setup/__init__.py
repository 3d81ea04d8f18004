"""tilerun's implementation of the names that scenes import from simpler_setup."""

from simpler import _absent

from ._arguments import Scalar, TaskArgsBuilder, TensorArg
from .elf_parser import extract_text_section
from .kernel_compiler import KernelCompiler
from .pto_isa import ensure_pto_isa_root
from .scene_test import CallableNamespace, SceneTestCase, SceneTestLevel, scene_level, scene_test
from .torch_interop import torch_dtype_to_datatype

__all__ = [
    "CallableNamespace", "KernelCompiler", "Scalar", "SceneTestCase", "SceneTestLevel",
    "TaskArgsBuilder", "TensorArg", "ensure_pto_isa_root", "extract_text_section", "scene_level",
    "scene_test", "torch_dtype_to_datatype",
]  # fmt: skip
__getattr__ = _absent.names_of(__name__)
