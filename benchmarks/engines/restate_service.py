"""The handlers that the Restate server calls."""

import restate

from benchmarks.engines.workload import STEP_COUNT

workflow = restate.Workflow("Workflow")
service = restate.Service("Service")


async def run_step(number: int) -> int:  # A plain function would be sent to a thread.
    return number


@workflow.main(name="run")
async def run_workflow(context: restate.WorkflowContext) -> None:
    await _run_steps(context)


@service.handler(name="run")
async def run_service(context: restate.Context) -> None:
    await _run_steps(context)


async def _run_steps(context: restate.Context) -> None:
    for number in range(STEP_COUNT):
        await context.run_typed("step", run_step, number=number)


app = restate.app([workflow, service])
