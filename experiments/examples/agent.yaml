# Searches the articles, checks services and handles tickets. Paths are relative to this file.
name: helpdesk-agent
program: agent
tools: tools.py          # functions marked @honed.tool; no write runs during a compile
corpus: articles/        # becomes the tool search_knowledge
data: tasks.jsonl        # request and expected calls; optionally answers, history, results, user and roles
include: [status.json]   # read by tools.py, and copied into the bundle for use elsewhere
budget: {minutes: 3}

# With no models listed, SmolLM2-360M runs in process. A larger model plans several steps for itself:
# models:
#   - ollama/qwen3:4b
