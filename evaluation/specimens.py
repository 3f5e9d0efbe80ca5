"""Model-written sentences of support replies, from which courtesies are told from statements."""

COURTESIES = """\
It is nice to hear from you.
Thank you for your message.
We are sorry for the trouble.
I understand how you feel.
I have looked into this for you.
I will be happy to help you with that.
That is no problem.
That is a good question.
Here is what I found.
We are here if you need us.
Tell us if you need more help.
Write back if you have questions.
I hope that this solves it.
We value you as a customer.
Your feedback matters to us.
Have a nice day.
Let's get this sorted out.
You are in good hands.
Your request has reached our team.
A colleague forwarded your email to me.
It took us longer than usual to answer.
Our inbox has been very full this week.
That is not the experience we want you to have.
I would be upset too.
You were right to ask.
Lots of people wonder about this.
There is a simple answer.
Bear with me while I explain.
I have read through your note.
Rest assured that we take this seriously.
I am marking this conversation as solved.
You can reopen this case by replying.
Drop me a line if anything is unclear.
Give us a ring if it still doesn't make sense.
Keep me posted on how it goes.
Does that answer your question?
Please rate your support experience.
A short survey will follow this message.
It was a pleasure to assist you.
We are grateful for your business.
Fingers crossed that does the trick.
See you again soon.
Stay safe and well.
Our team is only a message away.
We always aim to give the best service.
Your patience means a lot.
Consider it done.
This email is confidential and meant only for its recipient.
Just shout if you get stuck.
Ping me whenever you need a hand.
We have been busier than usual.
We are always around.
Sent from my phone.
The Customer Service Team""".splitlines()

STATEMENTS = """\
I have refunded your order.
We have cancelled your subscription.
I have reset your password.
Your replacement is on its way.
We cannot change the address after dispatch.
You need to verify your email first.
Please send us a copy of the receipt.
Restart the device and try again.
Clear the cache in your browser.
Tell us the serial number.
Call your bank to stop the payment.
Contact the seller to arrange a return.
Bring it to any of our shops.
You can change this under Preferences.
It is free of charge.
There is no extra cost.
It takes a few days.
It renews automatically.
This cannot be undone.
That feature is not available yet.
They are sold separately.
Both are included.
You don't have to do anything.
We will email you when it is ready.
We will call you to arrange a time.
Someone has to sign for it.
The warranty does not cover accidents.
The item is out of stock.
Our engineers are working on the outage.
I have passed the fault to the billing department.
Your account was locked after several attempts.
The charge is only a temporary hold.
Children must be with an adult.
We are closed on public holidays.
Support is open on weekdays.
Only the account holder can ask for this.
You are entitled to compensation.
Your booking is confirmed.
Keep the original packaging.
Do not use it until it has been checked.
We never ask for your password.
Your details are deleted when you leave.
The price depends on the size.
The form has to be signed.
A manager must approve it.
The request has to be in writing.
Both sides have to agree.
If something is wrong with it, a specialist will phone you.
We will ask you to prove who you are.
It works without a connection.
Wash it by hand in cold water.
We only accept payment in advance.
You will get a confirmation by text.
Arrive a little before the start.""".splitlines()
