"""The `keyatlas train` command.

It is outside the training feature because it also completes the erasures that were waiting for a
new model, which the privacy feature does.
"""

from typing import Annotated

import typer

from keyatlas.core.terminal import open_client, print_result, show_progress_bar
lazy from keyatlas.core.formatting import format_count
lazy from keyatlas.features.privacy.service.erasure import finish_erasures
lazy from keyatlas.features.training.service.models import retrain_model

app = typer.Typer()


@app.command("train")
def train(
    ctx: typer.Context,
    seed: Annotated[
        int, typer.Option(min=0, max=2**31, help="The same seed and data give the same model.")
    ] = 0,
) -> None:
    """Train the network, thresholds and map on everyone enrolled, and make them current."""
    with open_client(ctx) as client, show_progress_bar() as progress:
        model = client.run(retrain_model, seed=seed, progress=progress)
        client.run(finish_erasures, progress=progress)
    print_result(
        f"Model {model.number} is current: {model.attempts:,} attempts by "
        f"{format_count(model.people, 'person', 'people')}."
    )
