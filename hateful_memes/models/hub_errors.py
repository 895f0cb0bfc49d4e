"""What the Hub said when it refused a request."""

import re

from huggingface_hub.errors import HfHubHTTPError


def hub_refusal(error: BaseException | None) -> HfHubHTTPError | None:
    """The Hub's answer behind an error, however the libraries have wrapped it."""
    return error if error is None or isinstance(error, HfHubHTTPError) else hub_refusal(error.__cause__)


def refusal_reason(refusal: HfHubHTTPError) -> str:
    """The status and its cause, on one line. The client's own message begins with a request id instead."""
    status = f"{refusal.response.status_code} {refusal.response.reason_phrase}"
    causes = [*(refusal.server_message or "").splitlines(), *re.findall(r"Retry after \d+ seconds", str(refusal))]
    return ". ".join(part.strip().rstrip(".") for part in (status, *causes))
