"""API keys, and what an answer-only key may see."""

import hashlib
import hmac
from typing import Any

from starlette.requests import Request

from casewise.service.settings import Settings
from casewise_index.errors import CasewiseError

# A list of what stays, so that a field added later is hidden until someone decides otherwise.
_ANSWER_ONLY_FIELDS = {
    "label",
    "explanation",
    "unknown_tags",
    "distance",
    "weight",
    "explanation_weight",
    "scope",
    "witness",
}


class Keys:
    def __init__(self, settings: Settings) -> None:
        self._any_host = settings.allow_unauthenticated
        kinds = ((settings.api_keys, True), (settings.answer_keys, False))
        self._digests = [(hashlib.sha256(key.encode()).digest(), full) for keys, full in kinds for key in keys]

    def sees_cases(self, request: Request) -> bool:
        """True for a full key or an open server, False for an answer-only key. Anything else is refused."""
        if not self._digests:
            if not self._any_host and _is_public_name(request.headers.get("host", "")):
                raise CasewiseError(
                    "With no keys, this server answers only to localhost or an IP address. "
                    "Set --api-keys, or pass --allow-unauthenticated.",
                    "forbidden",
                )
            return True
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        # Digests are all one length, and every key is compared, so timing tells nothing of any key.
        offered = hashlib.sha256(token.strip().encode("latin-1")).digest()
        matched = [full for digest, full in self._digests if hmac.compare_digest(digest, offered)]
        if scheme.lower() != "bearer" or not matched:
            raise CasewiseError("This needs a valid API key, sent as 'Authorization: Bearer KEY'.", "unauthorized")
        return matched[0]

    def require_full(self, request: Request) -> None:
        if not self.sees_cases(request):
            raise CasewiseError("This key is answer-only: it cannot see the training cases.", "forbidden")


def _is_public_name(host: str) -> bool:
    """A web page can point its own domain at 127.0.0.1, and would then be let in to read the cases."""
    name = host.partition(":")[0].lower()
    return "." in name and not name.replace(".", "").isdecimal() and not name.endswith(".localhost")


def without_identities(answer: dict[str, Any]) -> dict[str, Any]:
    def anonymous(case: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in case.items() if name in _ANSWER_ONLY_FIELDS}

    lists = {name: [anonymous(case) for case in answer[name]] for name in ("neighbors", "prototypes", "criticisms")}
    return answer | lists | {"contrast": answer["contrast"] and anonymous(answer["contrast"])}
