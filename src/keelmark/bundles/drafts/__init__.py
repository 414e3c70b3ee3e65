"""Write a bundle for someone: from an edited copy of the root, or from a unified diff."""

from keelmark.bundles.drafts.assembly import Draft
from keelmark.bundles.drafts.from_copy import draft_from_copy
from keelmark.bundles.drafts.from_patch import draft_from_patch

__all__ = ["Draft", "draft_from_copy", "draft_from_patch"]
