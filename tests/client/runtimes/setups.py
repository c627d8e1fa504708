"""The same agent in each runtime, built from plain functions, with a model that follows the test's plan."""

import asyncio
import importlib
import inspect

import agents as sdk
import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

SETUPS = ["middleware", "async_middleware", "tool_node", "async_tool_node", "openai", "pydantic"]
# Here the runtime's own approval pauses the call.
OWN_APPROVALS = ["batched", "per_call", "openai_approval", "pydantic_approval"]


class Agents:
    def __init__(self, setup, desk_for):
        self.setup = setup
        self.runtime = next((name for name in ("openai", "pydantic") if name in setup), "langgraph")
        self.desk = desk = desk_for(self.runtime)
        self.fake, self.decide, self.told, self.shop = desk.fake, desk.decide, desk.told, desk.shop
        options = {"is_async": True} if "async" in setup else {}
        self.runs = type(desk.runs)(desk.client, "other", on_resumed=desk.resumed.append, **options)
        self.model, self.plans, self.saver = desk.example.model, {}, InMemorySaver()
        desk.monkeypatch.setattr(importlib.import_module("script"), "calls_after", self._calls_after)

    def plan(self, prompt, *turns):
        """Each turn is a list of calls, and each call a tool's name and its arguments."""
        self.plans[prompt] = turns

    def tool(self, function, **options):
        function.__doc__ = function.__doc__ or function.__name__
        if self.runtime == "openai":
            return sdk.function_tool(function, **options)
        return tool(function) if self.runtime == "langgraph" else function

    def guarded(self, function, **options):
        """As most programs do, this ignores what `guard` returns."""
        made = self.tool(function)
        self.runs.guard(made, **options)
        return made

    def for_approval(self, function, **options):
        if self.setup not in OWN_APPROVALS:
            return self.guarded(function, needs_approval=True, **options)
        if self.runtime == "langgraph":
            return self.tool(function)
        is_openai = self.runtime == "openai"
        made = (
            self.tool(function, needs_approval=True)
            if is_openai
            else pydantic_ai.Tool(function, requires_approval=True)
        )
        self.runs.guard(made, **options)
        return made

    def attach(self, *tools, after=()):
        if self.runtime == "openai":
            agent = sdk.Agent(name="Outer", model=self.model, tools=list(tools))
        elif self.runtime == "pydantic":
            output = [str, pydantic_ai.DeferredToolRequests]
            agent = pydantic_ai.Agent(self.model, tools=tools, output_type=output, capabilities=after)
        elif "tool_node" in self.setup:
            graph = StateGraph(MessagesState)
            graph.add_node("model", lambda state: {"messages": [self.model.invoke(state["messages"])]})
            graph.add_node("tools", self.runs.tool_node(tools)).add_edge("tools", "model")
            graph.add_edge(START, "model").add_conditional_edges("model", tools_condition)
            agent = graph.compile(checkpointer=self.saver)
        else:
            middleware = [self.runs.middleware(), *after]
            if self.setup in OWN_APPROVALS:
                middleware.insert(0, HumanInTheLoopMiddleware({"refund": True}, interrupt_mode=self.setup))
            agent = create_agent(self.model, tools, middleware=middleware, checkpointer=self.saver)
        self.runs.attach(agent)
        return agent

    def run_inner(self, tools, task, config=None, **options):
        """Builds an agent that the adapter has never seen, and returns its answer."""
        if self.runtime == "openai":
            agent = sdk.Agent(name="Inner", model=self.model, tools=list(tools))
            return asyncio.run(sdk.Runner.run(agent, task)).final_output
        if self.runtime == "pydantic":
            return asyncio.run(pydantic_ai.Agent(self.model, tools=tools).run(task)).output
        agent = create_agent(self.model, tools, **options)
        is_async = any(inspect.iscoroutinefunction(getattr(each, "coroutine", None)) for each in tools)
        given = {"messages": [("user", task)]}
        # LangGraph fails on the durability that it inherits if it has no checkpointer.
        more = {"durability": "exit"} if options.get("checkpointer") is False else {}
        result = (
            asyncio.run(agent.ainvoke(given, config)) if is_async else agent.invoke(given, config, **more)
        )
        return result["messages"][-1].content

    def run(self, prompt="go", **options):
        given = {"messages": [("user", prompt)]} if self.runtime == "langgraph" else prompt
        return self.runs.run(self.desk.id, given, **options)

    def pause_at(self, call):
        """Run an agent that makes this one call, and return the paused action."""
        self.plan("go", [call])
        self.run()
        [action] = self.shown()
        return action

    def shown(self):
        """The newest escalation's paused actions."""
        return self.fake.handoffs[-1]["paused_actions"]

    def _calls_after(self, prompt, turn):
        return [*self.plans[prompt], []][turn]


def refund_of(order, cents):
    return "refund", {"order": order, "cents": cents}


def charge_of(order, cents):
    return "charge", {"order": order, "cents": cents}
