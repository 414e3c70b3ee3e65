"""Find and mask values that look like credentials. It goes by shape, so it cannot find them all."""

import re

MASK = "***"

_WORDS = (
    r"(?:secret|token|passw(?:or)?d|passphrase|credential|authorization|cookie|(?:api|access|private)[_-]?key"
    r"|[_-](?:key|pass|pwd|pat|auth)(?![a-z]))"
)
_SECRET_NAME = re.compile(rf"{_WORDS}|^(?:key|pass|auth|sig)$", re.IGNORECASE)
_VALUE = r"""(?:"[^"\n]*"?|'[^'\n]*'?|[^\s"'&;|,]+)"""

_BY_ITSELF = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----[^-]*(?:-----END [A-Z ]{0,30}-----)?"
    r"|\b(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|npm_|pypi-|hf_|sb_secret_|AIza)"
    r"[\w-]{12,}"
    r"|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|\beyJ[\w-]{8,2000}\.[\w-]{8,}\.[\w-]*"
)
_AFTER_A_CUE = re.compile(
    r"(\b(?:bearer|basic)\s+)[\w.~+/=-]{8,}"
    r"|(://[^\s/:@]{0,100}:)[^\s/@]{1,500}(?=@)"
    r"|(\s(?:-u|--user)[ =][^\s:]{1,100}:)\S+"
    rf"|({_WORDS}\w{{0,30}}[\"']?(?:\s?[=:]\s?|\sis\s))(?!(?:bearer|basic)\s){_VALUE}"
    rf"|(--[a-z-]{{0,30}}{_WORDS}\s)(?!-){_VALUE}",
    re.IGNORECASE,
)
_LONG_WORD = re.compile(r"[A-Za-z0-9+_=-]{32,}")


def is_secret_name(name: str) -> bool:
    """Whether a variable, header or flag of this name would hold a credential."""
    return _SECRET_NAME.search(name) is not None


def _mask_if_random(match: re.Match[str]) -> str:
    word = match[0]
    is_mixed = word != word.lower() and word != word.upper() and sum(map(str.isdigit, word)) >= 3
    return MASK if is_mixed else word


def mask_secrets(text: str) -> str:
    text = _BY_ITSELF.sub(MASK, text)
    text = _AFTER_A_CUE.sub(lambda match: match[match.lastindex or 0] + MASK, text)
    return _LONG_WORD.sub(_mask_if_random, text)
