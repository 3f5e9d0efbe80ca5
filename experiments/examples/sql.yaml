# Answers questions about a small shop from its tables. Paths are relative to this file.
name: shop
program: sql
database: shop/shop.sqlite   # the same tables are in shop/tables/ as CSV, and in shop/shop.xlsx
data: {train: shop/questions.jsonl, test: shop/questions-test.jsonl}   # question and sql
budget: {minutes: 2}

# To give each caller only the customers of the regions among their roles:
# database:
#   path: shop/shop.sqlite
#   tables:
#     products: [id, name, category, price, stock]
#     customers: {filter: "region IN :roles"}
#     orders: {filter: "customer_id IN (SELECT id FROM customers WHERE region IN :roles)"}

# With no models listed, answers come from the solved questions and the names in the tables. A capable model also
# writes new queries:
# models:
#   - ollama/qwen3:4b
