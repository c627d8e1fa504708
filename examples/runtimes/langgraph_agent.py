import sqlite3

import shop
import terminal
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph_model import model

from loose_ends_client import Budget, LooseEnds
from loose_ends_client.runtimes.langgraph import LangGraphRuns


@tool
def charge(order: str, cents: int) -> dict:
    """Charge the customer for an order."""
    return shop.charge(order, cents)


@tool
def refund(order: str, cents: int) -> dict:
    """Give money back."""
    return shop.refund(order, cents)


loose_ends = LooseEnds()
runs = LangGraphRuns(loose_ends, "billing")
runs.guard(charge, check=lambda call: shop.find_charge(call.input["order"]), budget=Budget(seconds=0))
agent = create_agent(
    model,
    [charge, refund],
    middleware=[HumanInTheLoopMiddleware({"refund": True}), runs.middleware()],
    checkpointer=SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False)),
)
runs.attach(agent)


def start(thread_id, prompt):
    return runs.run(thread_id, {"messages": [("user", prompt)]})


if __name__ == "__main__":
    terminal.main(loose_ends, start)
