"""What the exports for voice platforms share."""

from oktivo.core.spec import ToolSpec

# An export is pasted into other people's pages, so it holds this and never a key.
KEY_PLACEHOLDER = "YOUR_OKTIVO_KEY"
KEY_HEADERS = {"Authorization": f"Bearer {KEY_PLACEHOLDER}"}


def platform_timeout_ms(spec: ToolSpec) -> int:
    """The platform's timeout. It outlasts the tool's deadline, so our answer reaches the model."""
    return spec.timeout_ms + 5000
