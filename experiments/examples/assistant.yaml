# The whole help desk. Paths are relative to this file.
name: helpdesk
program: assistant
corpus: articles/
tools: tools.py
include: [status.json]
data: {train: chats.jsonl, test: chats-test.jsonl}   # text, and any of label, answers, expected and history

parts:                   # further rows for each part; the router also learns from those of the other two
  router: messages.csv
  rag: questions.jsonl
  agent: tasks.jsonl

routes:                  # where each label leads
  ticket_status: agent
  security_incident:
    to: escalate
    template: I have passed this to the security team. If it is urgent, ring 555-0199.
  otherwise: rag

budget: {minutes: 1.25}
cross_validate: false

# With no models listed, flan-t5-base reads and SmolLM2-360M acts, both in process. One larger model can do both:
# models:
#   - ollama/qwen3:4b
# memory: true           # remember facts about each user from one conversation to the next
