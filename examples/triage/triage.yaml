name: queue
program: router
data: history.csv          # past tickets, model-written and model-labelled
columns: {label: queue}
budget: {minutes: 0.5}
