from simpler.task_interface import Binary


def extract_text_section(binary: Binary) -> Binary:
    """A device loads only a kernel's code. Here the whole library is loaded."""
    return binary
