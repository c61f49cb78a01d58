"""The doctor: `facts` gathers a report, through `probe`; `findings` judges it; `text` prints it."""
