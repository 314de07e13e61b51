"""The site's routes: the page, the token, the spam filter and a moderator's deletes and bans.

It reads TAILRACE_WRITER, TAILRACE_EDGES (as browsers reach them, with commas between), TAILRACE_API_KEY,
TAILRACE_TOKEN_SECRET and TAILRACE_HOOK_SECRET. Authors post, edit and delete through the edges, not here.
"""

import hmac
import os
import re
from itertools import count

from quart import Quart, Response, abort, redirect, render_template, request, url_for
from quart.typing import ResponseReturnValue
from standardwebhooks.webhooks import Webhook, WebhookVerificationError
from werkzeug.exceptions import HTTPException

from tailrace import AsyncClient, Refused, Unavailable, sign_token
from tailrace.demo import bans
from tailrace.demo.comments import LONGEST_REF, comment_from
from tailrace.demo.guests import current_guest, set_moderator
from tailrace.demo.spam import objection

_PAGE_SIZE = 20
_THREAD_NAME = re.compile(r"[A-Za-z0-9-]{1,64}")


def create_app() -> Quart:
    edges = os.environ["TAILRACE_EDGES"].split(",")
    token_secret = os.environ["TAILRACE_TOKEN_SECRET"]
    hook = Webhook(os.environ["TAILRACE_HOOK_SECRET"])
    tailrace = AsyncClient(
        writer=os.environ["TAILRACE_WRITER"], api_key=os.environ["TAILRACE_API_KEY"], timeout=3, retry_for=1
    )
    visits = count()

    app = Quart(__name__)
    app.secret_key = hmac.digest(token_secret.encode(), b"demo cookies", "sha256").hex()
    app.config.update(
        SESSION_COOKIE_NAME="tailrace_demo", SESSION_COOKIE_SAMESITE="Lax", SEND_FILE_MAX_AGE_DEFAULT=0
    )
    app.after_serving(tailrace.aclose)

    @app.get("/")
    async def page() -> ResponseReturnValue:
        """The newest comments as HTML, with the cursor from which the browser subscribes."""
        before = request.args.get("before")
        try:
            history = await tailrace.history(_channel(), limit=_PAGE_SIZE, before=before)
            banned = await bans.listed(tailrace) if current_guest().moderator else []
        except Unavailable:
            history, banned = None, []
        html = await render_template(
            "thread.html",
            history=history,
            comments=[comment_from(message) for message in reversed(history.messages)] if history else [],
            live=before is None,
            thread=request.args.get("thread"),
            channel=_channel(),
            guest=current_guest(),
            banned=banned,
            longest_reason=bans.LONGEST_REASON,
            edges=edges,
            first_edge=next(visits) % len(edges),  # in place of a load balancer
            page_size=_PAGE_SIZE,
        )
        return html, 200 if history else 503

    @app.post("/token")
    async def token() -> ResponseReturnValue:
        """The one endpoint that posting needs: it tells the edge who this is, and where they may post."""
        guest = current_guest()
        signed = sign_token(
            token_secret, sub=guest.id, publish=[_channel()], info={"name": guest.name}, expires_in=600
        )
        return {"token": signed}

    @app.post("/filter")
    async def judge() -> ResponseReturnValue:
        """The writer asks this about each post and each edit, before storing it."""
        try:
            post = hook.verify(await request.get_data(), dict(request.headers))
        except (WebhookVerificationError, ValueError):
            return {"detail": "The filter could not verify the writer's signature."}, 401
        if reason := objection(post["data"]):
            return {"detail": reason}, 422
        # Only what the page uses is kept, so that nothing unjudged rides along.
        ref = post["data"].get("ref")
        ref = ref if isinstance(ref, str) and len(ref) <= LONGEST_REF else None
        return {"data": {"text": post["data"]["text"].strip(), "ref": ref}}

    @app.post("/delete")
    async def delete() -> ResponseReturnValue:
        _require_moderator("delete others' comments")
        await tailrace.retract(_channel(), (await request.form)["id"])
        return _done()

    @app.post("/ban")
    async def ban() -> ResponseReturnValue:
        _require_moderator("ban")
        form = await request.form
        if len(reason := " ".join(form.get("reason", "").split())) > bans.LONGEST_REASON:
            abort(400, f"A reason can have at most {bans.LONGEST_REASON} characters.")
        await bans.impose(tailrace, await own_sender(), reason, remove_comments="remove" in form)
        return _done()

    @app.post("/unban")
    async def unban() -> ResponseReturnValue:
        _require_moderator("lift a ban")
        await tailrace.unban(await own_sender())
        return _done()

    @app.get("/bans")
    async def ban_list() -> ResponseReturnValue:
        _require_moderator("see the bans")
        return {"bans": await bans.listed(tailrace)}

    async def own_sender() -> str:
        """The sender that the form names, unless their ban is not the demo's to change."""
        sender: str = (await request.form)["sender"]
        if not sender:
            abort(400, "This comment has no author to ban.")
        if await bans.is_banned_elsewhere(tailrace, sender):
            abort(409, "This sender has a ban that was not made in the demo.")
        return sender

    @app.post("/moderator")
    async def moderator() -> ResponseReturnValue:
        set_moderator((await request.form).get("on") == "true")
        return _done()

    @app.errorhandler(Refused)
    async def refused(error: Refused) -> ResponseReturnValue:
        bad_link = error.code == "bad_cursor" and request.method == "GET"
        return await _failure("This link names no comment." if bad_link else error.detail, error.status)

    @app.errorhandler(Unavailable)
    async def unavailable(error: Unavailable) -> ResponseReturnValue:
        return await _failure("Comments are unavailable just now.", 503)

    @app.errorhandler(HTTPException)
    async def aborted(error: HTTPException) -> ResponseReturnValue:
        return await _failure(error.description or error.name, error.code or 500)

    @app.before_request
    async def read_body() -> None:
        """Hypercorn closes a connection, unannounced, if the answer is ready before the body has come."""
        await request.get_data()

    @app.before_request
    async def refuse_other_sites() -> None:
        if request.method == "POST" and _is_from_another_site():
            abort(403, "This request came from another site.")

    @app.after_request
    async def add_headers(response: Response) -> Response:
        sources = " ".join(edges)
        sockets = " ".join(edge.replace("http", "ws", 1) for edge in edges)
        response.headers["Content-Security-Policy"] = (
            f"default-src 'self'; script-src 'self' {sources}; frame-src {sources}; "
            f"connect-src 'self' {sources} {sockets}; frame-ancestors 'none'; base-uri 'none'"
        )
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return app


def _channel() -> str:
    """Each thread is a channel. The visitor names only the thread, so no other channel is in reach."""
    thread = request.args.get("thread", "welcome")
    if not _THREAD_NAME.fullmatch(thread):
        abort(404, "A thread's name is 1 to 64 letters, digits and hyphens.")
    return f"tailrace-demo:{thread.lower()}"


def _is_from_another_site() -> bool:
    """Browsers send Sec-Fetch-Site only to HTTPS and loopback addresses, but Origin with every POST."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site != "same-origin"
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.host


def _require_moderator(action: str) -> None:
    if not current_guest().moderator:
        abort(403, f"Only a moderator can {action}.")


def _done() -> ResponseReturnValue:
    """A form goes back to the thread; the page's script needs no answer."""
    if _wants_page():
        return redirect(url_for("page", thread=request.args.get("thread")), 303)
    return "", 204


async def _failure(detail: str, status: int) -> ResponseReturnValue:
    if not _wants_page():
        return {"detail": detail}, status
    thread = request.args.get("thread", "")
    back_to = thread if _THREAD_NAME.fullmatch(thread) else None
    return await render_template("error.html", detail=detail, thread=back_to), status


def _wants_page() -> bool:
    accept = request.headers.get("Accept", "")
    return "text/html" in accept or (request.method == "GET" and accept != "application/json")
