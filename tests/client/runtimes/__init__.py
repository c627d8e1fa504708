"""Tests of the adapters for LangGraph, the OpenAI Agents SDK, Pydantic AI and Temporal."""
