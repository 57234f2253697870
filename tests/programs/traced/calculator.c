/* SPDX-License-Identifier: MIT */
/* A WebAssembly module for traced.js: a recursive parser, and a tree of nodes with methods. */

struct node {
        int (*value)(const struct node *node);
        const struct node *left, *right;
        int number;
};

int serve(int request);

static struct node nodes[32];
static int n_nodes, variables[2];
static const char *cursor;

static int literal(const struct node *node)
{
        return node->number;
}

static int variable(const struct node *node)
{
        return variables[node->number];
}

static int operation(const struct node *node)
{
        int a = node->left->value(node->left), b = node->right->value(node->right);

        switch (node->number) {
        case '+':
                return a + b;
        case '-':
                return a - b;
        case '*':
                return a * b;
        default:
                return a / b; /* traps for 0, which JavaScript catches */
        }
}

static int negation(const struct node *node)
{
        return -node->left->value(node->left);
}

static const struct node *make(struct node node)
{
        nodes[n_nodes] = node;
        return &nodes[n_nodes++];
}

static const struct node *parse(int level);

static const struct node *parse_operand(void)
{
        char first = *cursor++;

        if (first == '(') {
                const struct node *inner = parse(0);

                cursor++;
                return inner;
        }
        if (first == '-')
                return make((struct node){ negation, .left = parse_operand() });
        if (first >= 'x')
                return make((struct node){ variable, .number = first - 'x' });

        int number = first - '0';
        while (*cursor >= '0' && *cursor <= '9')
                number = 10 * number + *cursor++ - '0';
        return make((struct node){ literal, .number = number });
}

static const struct node *parse(int level)
{
        static const char *const operators[] = { "+-", "*/" };

        if (level == 2)
                return parse_operand();

        const struct node *left = parse(level + 1);
        while (*cursor == operators[level][0] || *cursor == operators[level][1]) {
                int sign = (unsigned char)*cursor++;

                left = make((struct node){ operation, left, parse(level + 1), sign });
        }
        return left;
}

int serve(int request)
{
        static const char *const formulas[] = { "(x+12)/y", "(3*x+40)/y-x", "x*(x-1)+700/y",
                                                "-(x-9)/y*-2" };

        variables[0] = request % 1000;
        variables[1] = request % 256 - 42;
        cursor = formulas[request % (request < 2000 ? 3 : 4)];
        n_nodes = 0;

        const struct node *tree = parse(0);
        return tree->value(tree);
}
