"""Binds the pure planner to a recipe. Imports are late so that they load while a probe is already running."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from gpufix.executor.bound_planner import Planner
from gpufix.executor.rollout.identity import rollout_identity
from gpufix.model.errors import InputError
from gpufix.model.recipe import Options, Wanted

if TYPE_CHECKING:
    from gpufix.model.report import Plan
    from gpufix.model.snapshot import Snapshot


def planner_for(name: str, options: Options) -> Planner:
    from gpufix.recipe.load import load_recipe

    if options.gpu and not options.image:
        raise InputError("--gpu names the GPU that an image is for, so it needs --image")
    if options.gpu:
        from gpufix.knowledge.vendor import ARCHITECTURES
        from gpufix.recipe.hints import unknown

        options = replace(options, gpu=options.gpu.lower())
        if options.gpu not in ARCHITECTURES:
            raise InputError(unknown("GPU architecture", options.gpu or "", ARCHITECTURES))
    recipe = load_recipe(name)
    picks_checks = any(clause.wanted.verify is not None for clause in recipe.clauses)

    def plan(snapshot: Snapshot) -> Plan:
        from gpufix.planner import make_plan

        return make_plan(snapshot, recipe, options)

    def wanted(snapshot: Snapshot) -> Wanted:
        from gpufix.planner import wanted_on

        return wanted_on(snapshot, recipe, options)

    return Planner(name, plan, wanted, picks_checks, rollout_identity(recipe, options))
