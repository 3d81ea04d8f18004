from tilerun.scene.session import INTEROP_DIR


def ensure_pto_isa_root(*_args: object, **_keywords: object) -> str:
    """The folder that holds include/pto. Nothing is fetched."""
    return str(INTEROP_DIR)
