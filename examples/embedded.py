"""Runs fleetns inside another program: python examples/embedded.py SOURCE [AGENT_NAMESPACE]"""

import sys

import fleetns


def report(result: fleetns.Result) -> None:
    for change in result.changes:
        print(f"{change.namespace}: {change}", flush=True)
    for error in result.errors:
        print(f"error: {error}", flush=True)


source, agent_namespace = [*sys.argv[1:], None][:2]
with fleetns.Agent(source, agent_namespace=agent_namespace, on_result=report) as agent:
    agent.wait_until_ready(timeout=60)
    print("Press Enter to fetch now, and Ctrl-D to stop.", flush=True)
    for _ in sys.stdin:
        agent.trigger()
