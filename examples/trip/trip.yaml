name: trip
program: agent
tools: tools.py
data: tasks.jsonl          # model-written and model-labelled
optimizer: none            # the picker still learns from the rows; remove this line to search as well
team:
  pattern: supervisor
  members:
    diary:
      description: Knows the traveller's calendar, and adds to it.
      tools: [list_events, add_journey]
    travel:
      description: Finds trains and books seats.
      instructions: Book only a train that the traveller has named.
      tools: [find_trains, book_train]
