# Answers questions from a folder of articles. Paths are relative to this file.
name: helpdesk-answers
program: rag
corpus: articles/        # PDF, Office, HTML, Markdown, text, code and exports
data: questions.jsonl    # question, answers and (optional) gold_ids; Honed splits it into train, dev and test
budget: {minutes: 2.5}

# With no models listed, flan-t5-base runs in process. The compiler chooses among any that you list:
# models:
#   - local/google/flan-t5-base
#   - ollama/qwen3:4b
