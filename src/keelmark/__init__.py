"""keelmark: the safety net and flight recorder for folders in which AI coding agents work.

The names in `__all__` are the public API. Each is imported on first use, so that the agent hook,
which runs before and after every tool call, pays for none of them.
"""

__version__ = "0.1.0"

TYPE_CHECKING = False  # importing `typing` for this would cost the hook several milliseconds
if TYPE_CHECKING:
    from keelmark.bundles import apply_bundle as apply_bundle
    from keelmark.bundles import bundle_history as bundle_history
    from keelmark.bundles import inspect_bundle as inspect_bundle
    from keelmark.bundles import undo_bundle as undo_bundle
    from keelmark.core.errors import ConflictError as ConflictError
    from keelmark.core.errors import KeelmarkError as KeelmarkError
    from keelmark.inventory.report import Inventory as Inventory
    from keelmark.inventory.take import take_inventory as take_inventory
    from keelmark.inventory.verify import Verification as Verification
    from keelmark.inventory.verify import verify_bag as verify_bag
    from keelmark.inventory.verify import verify_manifest as verify_manifest

_HOMES = {
    "apply_bundle": "bundles",
    "bundle_history": "bundles",
    "inspect_bundle": "bundles",
    "undo_bundle": "bundles",
    "ConflictError": "core.errors",
    "KeelmarkError": "core.errors",
    "Inventory": "inventory.report",
    "take_inventory": "inventory.take",
    "Verification": "inventory.verify",
    "verify_bag": "inventory.verify",
    "verify_manifest": "inventory.verify",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'keelmark' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"keelmark.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
