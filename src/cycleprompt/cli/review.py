"""The `review` command."""

from typing import Annotated

from typer import Option

from cycleprompt.cli.outputs import Run
from cycleprompt.cli.terminal import print_message


def review(
    run: Run,
    port: Annotated[int, Option(metavar="N", show_default=False, help="The TCP port (default: a free one).")] = 0,
) -> None:
    """Correct, accept and reject a run's results in a local web page."""
    from cycleprompt.review.server import serve_review

    def print_url(url: str) -> None:
        print_message(f"Open this address to review {run}. Each change is saved at once. Ctrl-C stops the server.")
        print(url, flush=True)

    serve_review(run, port, print_url)
