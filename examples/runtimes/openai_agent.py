import shop
import terminal
from agents import Agent, function_tool
from openai_model import model

from loose_ends_client import Budget, LooseEnds
from loose_ends_client.runtimes.openai_agents import OpenAIAgentsRuns


@function_tool
def charge(order: str, cents: int) -> dict:
    """Charge the customer for an order."""
    return shop.charge(order, cents)


@function_tool(needs_approval=True)
def refund(order: str, cents: int) -> dict:
    """Give money back."""
    return shop.refund(order, cents)


loose_ends = LooseEnds()
runs = OpenAIAgentsRuns(loose_ends, "billing")
tools = [
    runs.guard(charge, check=lambda call: shop.find_charge(call.input["order"]), budget=Budget(seconds=0)),
    runs.guard(refund, editable=["cents"]),
]
runs.attach(Agent(name="Billing", model=model, tools=tools))


def start(run_id, prompt):
    return runs.run(run_id, prompt)


if __name__ == "__main__":
    terminal.main(loose_ends, start)
