"""The `keyatlas model` commands."""

from pathlib import Path
from typing import Annotated

import typer

from keyatlas.core.errors import InvalidInputError
from keyatlas.core.terminal import (
    JsonOption,
    open_client,
    print_json,
    print_result,
    print_table,
    show_progress_bar,
)
lazy from keyatlas.features.training.service.models import list_models, roll_back_model
lazy from model.comparator.training import (
    BATCHED_STEPS,
    PRETRAINING_STEPS,
    pretrain_batched_weights,
    pretrain_weights,
)
lazy from model.comparator.weights import save_weights

app = typer.Typer(
    help="List trained models, go back to one, or pretrain the comparator.", no_args_is_help=True
)


@app.command("list")
def list_model_versions(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """List the models, newest first."""
    with open_client(ctx) as client:
        models = client.run(list_models)
    if as_json:
        print_json(models)
        return
    print_table(
        ["Model", "State", "Trained", "People", "Attempts", "Check"],
        [
            (model.number, model.state, model.created_at, model.people, model.attempts, model.note)
            for model in models
        ],
    )


@app.command("rollback")
def roll_back(
    ctx: typer.Context,
    number: Annotated[int | None, typer.Argument(help="Default: the one before this.")] = None,
) -> None:
    """Make an earlier model current again."""
    with open_client(ctx) as client:
        print_result(f"Model {client.run(roll_back_model, number).number} is current.")


@app.command("pretrain")
def pretrain_comparator(
    out: Annotated[Path, typer.Option(help="The directory to create for the weights.")],
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Seeds the simulator.")] = 0,
    effort: Annotated[float, typer.Option(min=0.001, max=100, help="Scales the steps.")] = 1.0,
) -> None:
    """Pretrain the comparator on simulated typists, as the shipped weights were. For developers."""
    if out.exists() or not out.parent.is_dir():
        raise InvalidInputError(f"--out must be a new directory in an existing one, not {out}.")
    with show_progress_bar() as progress:
        weights = pretrain_weights(
            seed=seed,
            step_count=round(PRETRAINING_STEPS * effort),
            progress=lambda step, step_count: progress("Pretraining", step / step_count),
        )
        batched_weights = pretrain_batched_weights(
            weights,
            seed=seed,
            step_count=round(BATCHED_STEPS * effort),
            progress=lambda step, step_count: progress("Batched events", step / step_count),
        )
    out.mkdir()
    save_weights(weights, out / "pretrained.safetensors")
    save_weights(batched_weights, out / "batched.safetensors")
    print_result(f"Wrote pretrained.safetensors and batched.safetensors in {out}.")
