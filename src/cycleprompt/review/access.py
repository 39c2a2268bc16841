"""Restricts the server to pages that it served itself."""

import re
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

# Any port is allowed, because an SSH tunnel can change it.
LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
SECURITY_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_access_middleware(token: str) -> Middleware:
    """The first path segment must be `token`. A cookie would also be sent to other ports of this host."""

    @web.middleware
    async def check_access(request: web.Request, handler: Handler) -> web.StreamResponse:
        if denial := _find_denial(request, token):
            return web.json_response({"error": denial}, status=403, headers=SECURITY_HEADERS)
        response = await handler(request)
        response.headers.update(SECURITY_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return check_access


def _find_denial(request: web.Request, token: str) -> str | None:
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    if not LOOPBACK_HOST.fullmatch(host):
        return "The Host header must be 127.0.0.1 or localhost."
    if origin != f"http://{host}" and (origin is not None or request.method not in ("GET", "HEAD")):
        return "The Origin header must be this server's."
    first_segment = request.rel_url.raw_path.removeprefix("/").partition("/")[0]
    if not secrets.compare_digest(first_segment.encode(errors="replace"), token.encode()):
        return "The session token is missing or out of date. Open the address that `cycleprompt review` printed."
    return None
