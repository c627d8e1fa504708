import shop
import terminal
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_model import model

from loose_ends_client import Budget, LooseEnds
from loose_ends_client.runtimes.pydantic_ai import PydanticAIRuns

agent = Agent(model, output_type=[str, DeferredToolRequests])


@agent.tool_plain
def charge(order: str, cents: int) -> dict:
    """Charge the customer for an order."""
    return shop.charge(order, cents)


@agent.tool_plain(requires_approval=True)
def refund(order: str, cents: int) -> dict:
    """Give money back."""
    return shop.refund(order, cents)


loose_ends = LooseEnds()
runs = PydanticAIRuns(loose_ends, "billing")
runs.guard(charge, check=lambda call: shop.find_charge(call.input["order"]), budget=Budget(seconds=0))
runs.guard(refund, editable=["cents"])
runs.attach(agent)


def start(run_id, prompt):
    return runs.run(run_id, prompt)


if __name__ == "__main__":
    terminal.main(loose_ends, start)
