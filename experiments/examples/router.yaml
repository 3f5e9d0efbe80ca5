# Sends each message to a team. Paths are relative to this file.
name: helpdesk-router
program: router
data: messages.csv       # text and label; the label oos means out of scope
budget: {minutes: 1}

# If your file has other headings:
# columns: {text: Message, label: Team}
