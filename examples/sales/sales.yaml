name: sales
program: agent
tools: tools.py
data: tasks.jsonl          # model-written and model-labelled
optimizer: none            # the picker still learns from the rows; remove this line to search as well
team:
  pattern: handoffs
  members:
    researcher:
      description: Finds out what a company does and needs.
      tools: [look_up_account]
    writer:
      description: Drafts emails.
      tools: [draft_intro]
