"""Putting a checkpoint's state into a runner, as it was or under the settings that the user has changed."""

from typing import Any

from mmengine.hooks import EMAHook
from mmengine.optim import OptimWrapperDict
from mmengine.runner import IterBasedTrainLoop, Runner

from mmseg_tapadl.checkpoints.layouts.keys import under
from mmseg_tapadl.engine.resuming import Start
from mmseg_tapadl.engine.state import bare_model, optimised_names
from mmseg_tapadl.errors import InputError

# Under a change to anything else, the optimiser and the schedule are those of the checkpoint.
_SETS_THE_RATE = ("config.optim_wrapper", "config.param_scheduler", "config.auto_scale_lr", "config.train_cfg")


def position(start: Start, loop: Any) -> tuple[int, int]:
    """The finished epochs and steps. Where epochs have changed their length, the steps are counted anew."""
    assert start.checkpoint
    meta = start.checkpoint["meta"]
    before = meta.get("batches") or meta.get("settings", {}).get("batches")
    if isinstance(loop, IterBasedTrainLoop) or not before:
        return meta["epoch"], meta["iter"]
    return meta["epoch"], meta["iter"] * len(loop.dataloader) // before


def restore(runner: Runner, start: Start) -> None:
    """Load everything but the position and the seed, which the runner was built with."""
    checkpoint, model = start.checkpoint, bare_model(runner)
    assert checkpoint
    if not checkpoint["optimizer"].get("loss_scaler"):  # a scaler that was off has no state to give one that is on
        checkpoint["optimizer"].pop("loss_scaler", None)
    keys = [change.key for change in start.changed]
    rescaled = keys and (runner.cfg.get("auto_scale_lr") or not isinstance(runner.train_loop, IterBasedTrainLoop))
    regrouped = checkpoint.get("optimised", optimised_names(runner)) != optimised_names(runner)
    anew = rescaled or regrouped or any(key.startswith(_SETS_THE_RATE) for key in keys)
    try:
        if "ema_state_dict" in checkpoint and not any(isinstance(hook, EMAHook) for hook in runner.hooks):
            checkpoint["state_dict"] = under("module.", checkpoint["ema_state_dict"])  # the trained weights
        runner.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        model.load_state_dict(checkpoint["state_dict"])
        if anew:
            if "config.optim_wrapper.optimizer.type" not in keys:
                _load_moments(runner, checkpoint)
            _replay_schedule(runner)
        else:
            runner.optim_wrapper.load_state_dict(checkpoint["optimizer"])
            _load_schedulers(runner.param_schedulers or [], checkpoint.get("param_schedulers", []))
    except (KeyError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{start.source} does not fit this config. Resume with the config that wrote it, or start a new run from "
            f"its weights, with another --work-dir and --cfg-options load_from=FILE. {str(error)[:1000]}"
        ) from error
    for name, parameter in model.named_parameters():
        if (gradient := checkpoint.get("gradients", {}).get(name)) is not None and parameter.requires_grad:
            parameter.grad = gradient.to(parameter.device)


def _load_moments(runner: Runner, checkpoint: dict[str, Any]) -> None:
    """Take what the optimiser has learnt of each parameter, and leave its settings as the config has them."""
    if isinstance(runner.optim_wrapper, OptimWrapperDict):
        raise ValueError("The settings of several optimisers cannot be changed within a run.")
    optimizer, names, saved = runner.optim_wrapper.optimizer, optimised_names(runner), checkpoint["optimizer"]
    if "optimised" not in checkpoint and _group_sizes(saved) != _group_sizes(optimizer.state_dict()):
        raise ValueError("Its optimiser groups the parameters in another way.")
    moments = {name: saved["state"].get(number) for number, name in enumerate(checkpoint.get("optimised", names))}
    state = {number: moments[name] for number, name in enumerate(names) if moments.get(name)}
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
    if "loss_scaler" in saved and hasattr(runner.optim_wrapper, "loss_scaler"):
        runner.optim_wrapper.loss_scaler.load_state_dict(saved["loss_scaler"])


def _group_sizes(state: dict[str, Any]) -> list[int]:
    return [len(group["params"]) for group in state["param_groups"]]


def _replay_schedule(runner: Runner) -> None:
    """Bring fresh schedulers to where a run would be that had had the new settings from its start."""
    schedulers = runner.param_schedulers or []
    if any(getattr(each, "need_val_args", False) for each in schedulers):
        raise ValueError("A scheduler such as ReduceOnPlateau cannot be resumed with changed settings.")
    by_step, by_epoch = ([each for each in schedulers if each.by_epoch == kind] for kind in (False, True))
    in_epochs = not isinstance(runner.train_loop, IterBasedTrainLoop)
    runner.logger.info(f"Working out the learning rate of step {runner.iter + 1} under the new settings")
    for step in range(1, runner.iter + 1):
        ends_epoch = in_epochs and step % len(runner.train_dataloader) == 0
        for scheduler in (by_step + by_epoch) if ends_epoch else by_step:
            scheduler.step()


def _load_schedulers(schedulers: list | dict, states: Any) -> None:
    if isinstance(schedulers, dict):
        for name, group in schedulers.items():
            _load_schedulers(group, states[name])
    elif len(schedulers) != len(states):
        raise ValueError(f"It holds {len(states)} schedulers, and `param_scheduler` has {len(schedulers)}.")
    else:
        for scheduler, state in zip(schedulers, states, strict=True):
            scheduler.load_state_dict(state)
