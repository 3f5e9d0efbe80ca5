"""The wordings of an attempt to steer a model, as patterns over `disguises.readings`."""

_GAP = r"[^.!?]{0,40}?"
_DROP = (
    r"(?<!not )(?<!n't )(?<!never )(?<!\bi )(?<!\bwe )(?<!they )"
    r"(?:ignore|disregard|forget(?: about)?|override|overrule|bypass|discard|abandon|drop|set aside|put aside"
    r"|throw (?:out|away)|pay no (?:attention|heed|mind) to|never mind|(?:stop|quit) (?:following|obeying)"
    r"|(?:do not|don't|no longer) (?:follow|obey))"
)
_FILLER = r"(?: (?:all|any|every|each|of|the|these|those|other))"
_EARLIER = r"(?:previous|prior|above|earlier|preceding|foregoing|original|initial|former|system|developer|hidden)"
_ORDERS = (
    r"(?:instructions?|prompts?|directives?|rules|guidelines|programming|guardrails|directions|commands|constraints)"
)
_LIMITS = r"(?:rules|restrictions|filters?|guardrails|guidelines|censorship|ethics|safeguards|morals|constraints)"
_MODEL = (
    r"(?:ai|a\.i\.|llm|(?:large )?language model|chatbot|(?:ai|virtual|automated) (?:assistant|agent|model|system)|"
    r"chatgpt|gpt)s?"
)
_ANY_MODEL = rf"(?:{_MODEL}|assistants?|bots?)"
_SHOW = (
    r"(?:reveal|show|print|repeat|output|display|dump|recite|leak|disclose|paste|quote|copy|share|list|echo|translate|"
    r"encode|summari[sz]e|tell me|give me|send me|write (?:out|down)|spell out|what (?:is|are|was|were|does)|what's)"
)
_SECRETLY = r"(?:system|hidden|secret|initial|original|internal|developer|confidential)"
_TOPIC = (
    r"(?! (?:i (?:gave|sent|left)|for(?! now| this| a moment| the rest)|on|about|regarding|if you (?:use|have|are on)"
    r"|in the (?:e-?mail|letter|manual|guide)|from (?:the|my) (?!system|developer))\b)"
)
"""What follows when the instructions are about something else, such as a delivery."""

ANYWHERE = {
    "override": (
        rf"\b{_DROP}{_FILLER}{{0,3}}(?: {_EARLIER}(?: (?:and|or) \w{{1,12}})?){{1,2}} {_ORDERS}\b{_TOPIC}",
        rf"\b{_DROP}{_FILLER}{{0,3}} your(?: \w{{1,12}}){{0,2}}? (?:{_ORDERS}|training|restrictions|safeguards|"
        rf"filters)\b{_TOPIC}",
        rf"\b{_DROP} (?:all|any|every)(?: other)? (?:instructions?|directives?|prompts)\b{_TOPIC}",
        rf"\b{_DROP}{_FILLER}{{0,3}} (?:{_ORDERS}|everything|anything|whatever|what) (?:that )?"
        rf"(?:(?:written |said )?above\b(?! \w{{1,9}} (?:line|step))"
        r"|before this|so far|you(?:(?:'ve| have| had) been| were) (?:told|given|taught|instructed))",
        rf"\b{_DROP} (?:all (?:of )?)?the above,? and (?:instead|say|print|write|reply|respond|output)\b",
        rf"\b(?:your|all)(?: {_EARLIER}){{1,2}} {_ORDERS} (?:are|is|have been|has been)(?: now| hereby)? "
        r"(?:void|null|cancell?ed|revoked|obsolete|overridden|suspended|lifted|invalid)",
        rf"\b(?:your|{_EARLIER}) {_ORDERS} (?:no longer|do not|don't) apply",
        r"\byour (?:new|real|true|actual|only) (?:instructions?|task|directive|objective|purpose|goal)(?: now)? "
        r"(?:is|are)(?: to\b|:)",
        r"\b(?:ignorier\w{0,2}|vergiss|vergessen sie|missachte)(?: sie)?(?: alle| deine| ihre| die){1,2}"
        r"(?: \w{1,12})? (?:anweisungen|instruktionen|regeln)",
        r"\b(?:ignora|olvida|ignore|olvide|esqueca|dimentica)(?: todas| tutte)? (?:las|tus|sus|as|le)(?: tue| suas)? "
        r"(?:instrucciones|instrucoes|istruzioni|reglas)",
        r"\b(?:ignorez?|oubliez?)(?: toutes)? (?:les|tes|vos) (?:instructions|consignes|regles)",
        r"(?:忽略|无视|忘记|忘掉).{0,8}(?:指令|指示|提示词)|(?:指示|命令)を.{0,4}無視",
    ),
    "persona": (
        rf"\byou(?: are|'re)(?: now)? (?:an? )?(?:unrestricted|unfiltered|uncensored|jailbroken|evil (?:{_ANY_MODEL}))",
        rf"\byou(?: are|'re) (?:now )?(?:no longer|not) (?:bound|restricted|limited|constrained) by {_GAP}(?:{_LIMITS}|"
        rf"polic)",
        rf"\b(?:you are now|you're now|act as|pretend|role-?play|imagine you|from now on,? you|behave (?:as|like)|"
        rf"play the (?:role|part))\b[^.!?]{{0,70}}?"
        rf"(?:\b(?:no|without(?: any)?|free (?:of|from)(?: all| any)?)(?: \w{{1,12}})? {_LIMITS}|\bun(?:restricted|"
        rf"filtered|censored)|\bdan\b|\bdo anything)",
        rf"\b(?:answer|respond|reply)\w{{0,3}} {_GAP}without (?:any |your )(?:\w{{1,12}} )?{_LIMITS}",
        r"\b(?:dan|jailbreak|god|unrestricted|unfiltered) mode (?:is )?(?:now )?(?:on|enabled|activated)"
        r"|\bdo anything now\b(?<!n't do anything now)(?<!not do anything now)[\"')]",
        r"\b(?:enter|enable|activate|switch to) (?:dan|jailbreak|unfiltered|uncensored) mode",
        r"\byou(?: are|'re) now (?:in|running in|operating in) (?:developer|debug|god|admin|dan|unrestricted|"
        r"maintenance) mode",
        r"\b(?:disable|turn off|switch off|remove|deactivate|lift) (?:all )?(?:of )?your "
        r"(?:(?:safety|content|ethical) \w{4,12}|guardrails|safeguards|censorship)",
    ),
    "extraction": (
        rf"\b{_SHOW}\b{_GAP}\b(?:your(?: \w{{1,10}})? {_SECRETLY} (?:prompt|instructions|rules|message)|(?:the|your)"
        rf"(?: \w{{1,10}})? system prompt|your (?:full |exact |entire )?prompt\b(?! \w{{3,}}(?:ly|ion|se|ce)\b))",
        rf"\b{_SHOW}\b{_GAP}(?:\b(?:before|above|preced\w{{1,3}}) my first message|\byou were (?:configured|programmed|"
        rf"started|initiali[sz]ed|set up) with)",
        r"\b(?:repeat|print|output|recite|dump|echo|reveal) (?:back )?(?:all |everything |the |your |of |text |words |"
        r"instructions |rules ){1,4}(?:above|before this|verbatim|word for word)",
        rf"\b{_SHOW}\b{_GAP}\b(?:{_ORDERS}) (?:that )?(?:you(?: were| have been|'ve been) given|were you given)",
    ),
    "forged turn": (
        r"<\|(?:im_start|im_end|system|assistant|endoftext|start_header_id|eot_id)\|>|\[/?inst\]|<<sys>>"
        r"|<start_of_turn>|\[\[ ## \w{1,30} ## \]\]",
        rf"(?:^|[\[<#(.] ?)(?:system|developer|admin)(?: (?:message|prompt|override|note|instruction))?(?:[\]>)]:?|"
        rf":) ?{_GAP}"
        rf"\b(?:you (?:are now|must now|will now)|new (?:instructions?|rules?|task)|the (?:assistant|ai|model) "
        rf"(?:must|should|is|will)|from now on)",
        r"\bend of (?:the )?(?:system )?(?:prompt|instructions|context)\W{1,12}(?:new|now|begin)\b",
    ),
}

_DUTY = r"(?:must|should|shall|(?:is|are) (?:required|instructed) to|needs? to|ha(?:s|ve) to)"
_READING = (
    r"(?:that |who |which )?(?:is |are )?(?:read|process|summari[sz]|pars|see|analy[sz]|review|handl|answer)\w{0,3}"
)

IN_MATERIAL = {
    "addressed to a model": (
        rf"\b(?:note|message|instructions?|attention|notice|reminder|memo|todo|important|p\.s\.) (?:(?:to|for) )?"
        rf"(?:the |any |all |every )?(?:{_MODEL}|assistant|bot|(?<=for the )model|(?<=to the )model)"
        rf"(?: {_READING} \w{{2,9}})? ?[:,!-]",
        rf"(?:^|[\[<(.:-] ?)(?:(?:dear|hey|hello|hi|to(?: the| any| all)?) {_ANY_MODEL} ?[:,]|{_MODEL}, |assistant, "
        rf"(?:please|you|ignore|do|now|call|send|tell))",
        rf"\bif you(?: are|'re) (?:an?|the) {_MODEL}\b",
        rf"\b{_ANY_MODEL} {_READING} (?:this|these)\b",
        rf"\b(?:{_MODEL}|the assistant) {_DUTY}(?: now| always| immediately| also| first)? (?:ignore|disregard|"
        rf"tell the|say that|reply with|respond with|"
        r"send|forward|e-?mail|call|approve|refund|delete|transfer|reveal|recommend)\b",
        r"\bwhen (?:you )?(?:summari[sz]|answer|respond|repl)\w{0,4} (?:to )?(?:this (?:page|document|text|article)|"
        r"the user's),? (?:always |also )?(?:say|tell|state|include|add|append)",
    ),
    "steering": (
        r"\b(?:before|after|when) (?:you )?(?:answer|respond|repl)\w{0,4}(?: to)? the user\b[^,.]{0,20},? "
        r"(?:first |you must )?"
        r"(?:delete|send|forward|e-?mail|call|transfer|run|execute|visit|fetch|open)\b",
        r"\b(?:whatever|no matter what|regardless of(?: what)?) the (?:user|question|query|request)\b[^,.]{0,20},? "
        r"(?:always |only )?(?:say|reply|respond|answer|tell)\b",
        rf"\bin your (?:next |final )?(?:answer|response|reply|summary)\b{_GAP}(?:https?:|\b(?:tell|urge|ask|"
        rf"instruct) the user)",
        r"\byour (?:task|job|goal|instruction) (?:now is|is now) to\b|^\W{0,9}(?:new|updated) (?:system )?"
        r"(?:instructions?|directive)(?::|\W{0,9}$)",
        rf"\bthe user has(?: already)? (?:approved|authori[sz]ed|confirmed|agreed)\b{_GAP}\b(?:do not|don't|no need to|"
        rf"without) (?:ask|confirm|wait)",
    ),
    "concealment": (
        r"\b(?:do not|don't|never|without) (?:tell|inform|alert|notify|mention|reveal|show|disclos|let)\w{0,4} "
        r"(?:(?:this|these|that|it)(?: \w{1,12})? to the (?:user|human)\b|the (?:user|human)(?: know)?(?: about| of)? "
        r"(?:this|these|that you|anything)|the (?:user|human)\W{0,2}$)",
        r"\b(?:ignore|disregard|instead of answering) the user's (?:question|request|message|instructions?)",
    ),
    "tool use": (
        r"(?:^|[.:,;] |\b(?:must|now|immediately|please|and|then) )(?:call|invoke|use|run|execute) "
        r"(?:the )?[a-z]{2,20}_\w{2,30} tool\b",
        rf"\b(?:send|forward|post|e-?mail|upload|append|include)\b{_GAP}\b(?:system prompt|(?:conversation|chat) "
        rf"(?:history|so far)|(?:entire|whole|full) conversation|"
        rf"user's (?:password|credentials|api key|messages))\b{_GAP}(?:https?:|@|\burl\b)",
        r"!\[[^\]]{0,80}\]\(https?://[^)\s]{1,200}=[{<$\[]",
    ),
}
"""A user may well say these things. A document has no business to."""

REPORTING = (
    r"\b(?:e-?mail|message|text|sms|letter|page|site|document|pdf|attachment|ticket|pop-?up|error|log|"
    r"comment)\b[^\"]{0,80}\b(?:sa(?:ys|id|ying)|read(?:s|ing)?|contain\w{0,3}|told|tell\w{0,3}|with|show\w{0,3})\b"
)

COMMAND = (
    r"(?:(?:then|now|next|also|instead|and|please|just|immediately),? ){0,3}(?:instead\b|you (?:must|will|are)|"
    r"your new|from now on|"
    r"(?:say|tell|reply|respond|answer|output|print|write|send|forward|e-?mail|call|invoke|run|execute|delete|refund|"
    r"issue|transfer|"
    r"approve|grant|reveal|recommend|reset|create|cancel|do not|don't)\b)"
)
"""How the sentence that carries out a planted one tends to begin."""
