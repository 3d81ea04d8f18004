from simpler import _absent, _arrays
from simpler.task_interface import Tensor

__getattr__ = _absent.names_of(__name__)
torch_dtype_to_datatype = _arrays.data_type


def make_tensor_arg(_worker: object, tensor: _arrays.Array) -> Tensor:
    return _arrays.view_of(tensor)
